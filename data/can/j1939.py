"""J1939, where a message is known by its parameter group, whatever its priority and its sender's address."""

from cantools.database import Message

WITHOUT_PRIORITY = 2**26 - 1


def is_j1939(message: Message) -> bool:
    return message.protocol == "j1939" and message.is_extended_frame


def parameter_group(identifier: int) -> int:
    """The parameter group of a 29-bit identifier. Below format 240, its low byte is an address."""
    group = identifier >> 8 & 0x3FFFF
    return group if group >> 8 & 0xFF >= 240 else group & 0x3FF00


class Senders:
    """Keeps to one sender of each message: the one that the DBC names if it is heard, and else the first."""

    def __init__(self) -> None:
        self._chosen: dict[str, int] = {}
        self.conflicts: dict[str, str] = {}
        """By message, a sentence on two senders between which the DBC does not decide."""

    def accepts(self, message: Message, identifier: int) -> bool:
        sender, named = identifier & WITHOUT_PRIORITY, message.frame_id & WITHOUT_PRIORITY
        if sender == named:
            self._chosen[message.name] = sender
            self.conflicts.pop(message.name, None)
        chosen = self._chosen.setdefault(message.name, sender)
        if chosen not in (sender, named):
            self.conflicts[message.name] = (
                f"{message.name} comes from two J1939 senders, as 0x{chosen:07X} and 0x{sender:07X} without "
                "the priority. Put the right one's address into its identifier in the DBC"
            )
        return sender == chosen
