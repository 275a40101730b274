from torchevdown.streams import unpack_events

spell_out = unpack_events
