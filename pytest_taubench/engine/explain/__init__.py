"""Why a conversation failed. Nothing here changes a reward."""
