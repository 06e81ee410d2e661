"""What a run prints, through printf and DumpTensor alike."""

from npu_ops.core.words import byte_size

MAX_PRINTED = 2**20


class Printout:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self.room = MAX_PRINTED

    def write(self, text: str) -> None:
        if self.room > 0 and text:
            self._parts.append(text[: self.room])
            self.room -= len(text)
            if self.room <= 0:
                self._parts.append(f"\n[The output was cut after {byte_size(MAX_PRINTED)}.]\n")

    def __str__(self) -> str:
        return "".join(self._parts)
