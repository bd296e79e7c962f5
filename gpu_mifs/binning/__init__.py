"""The rules that turn values into levels, written once above the back ends."""
