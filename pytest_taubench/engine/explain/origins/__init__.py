"""Where a failure began and whose doing it was, by rules that need no model and know no domain.

A party is named only on evidence, and the simulator's takes the most. Some rules read English; on
other text they find nothing, and the origin is then the deciding call or the last reply.
"""
