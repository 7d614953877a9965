"""A small fork of tau2 in the shapes of tau2-synth's domains, to lay over a copy of the engine."""
