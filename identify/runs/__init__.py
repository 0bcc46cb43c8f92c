"""Run folders: their format, the assembly of CAN frames into cycles, and cleaning."""
