"""The hardware that a machine's folder of results is claimed for."""

from dataclasses import dataclass, field, replace


@dataclass(frozen=True, slots=True)
class Hardware:
    """The hardware that all results of one machine share. Rounding and speed both depend on it."""

    arch: str
    cpu: str
    cores: int
    gpus: tuple[str, ...] = ()
    """The distinct GPU models. Their number is left out, since a scheduler decides how many a job sees."""
    generation: str = field(default="", repr=False)
    """The processor's family and model, or "" if they are not known.

    Virtual machines may give one name to processors of several generations, for which TensorFlow picks other kernels.
    It is left out of the `repr`, since the names of stored folders are made from that.
    """

    def __str__(self) -> str:
        processor = " ".join(filter(None, [self.cpu or self.arch, self.generation and f"({self.generation})"]))
        return ", ".join([processor, f"{self.cores} cores", *self.gpus])

    def fits(self, other: "Hardware") -> bool:
        """Whether the two may share a folder of results. A generation that is not known fits any."""
        if self.generation and other.generation:
            return self == other
        return replace(self, generation="") == replace(other, generation="")
