"""The loader of a trainer's training run, which resumes by the trainer's count of steps."""

from typing import Any, SupportsIndex

from typedata._errors import TypedataError
from typedata._loader.loader import TypedLoader


class TrainingLoader(TypedLoader[Any]):
    """A trainer finds its place from its count of steps, so every batch of the plan must come."""

    _every_step = True
    _saved: dict[str, Any] | None = None
    _to_skip = 0
    _epochs_ahead = 0
    """A trainer counts no epochs of a stream when it resumes."""

    def resume_from(self, state: dict[str, Any]) -> None:
        self._saved = state

    def skip(self, batches: int) -> None:
        """Leave out so many in the epoch that is set next, without reading them."""
        self._to_skip = batches

    def set_epoch(self, epoch: SupportsIndex) -> None:
        saved, to_skip = self._saved, self._to_skip
        self._saved, self._to_skip = None, 0
        if saved is not None and to_skip:
            self._load(saved)
            if not self._has_length():
                self._epochs_ahead, to_skip = saved["epoch"] - int(epoch), saved["position"]
        if saved is not None and self._has_length():
            self._require_same_place(saved, int(epoch), to_skip)
        super().set_epoch(int(epoch) + self._epochs_ahead)
        if to_skip and (state := self.state_dict())["position"] != to_skip:
            self.load_state_dict(state | {"position": to_skip, "stream": None})

    def _require_same_place(self, saved: dict[str, Any], epoch: int, position: int) -> None:
        """The trainer finds its place from its steps, as if they had always been of one size."""
        fits, place = saved["fits"], (saved["epoch"], saved["position"])
        batches = -(-fits["batches"] // fits["world_size"]) if fits.get("batches") else len(self)
        if place[1] >= batches:
            place = place[0] + 1, 0
        if place != (epoch, position):
            raise TypedataError(
                f"The checkpoint is from batch {place[1]} of epoch {place[0]}, and the trainer "
                f"would go on from batch {position} of epoch {epoch}, so samples would be lost or "
                "repeated. Resume with the gradient_accumulation_steps and the batch size that it "
                "was saved with. ignore_data_skip=True starts an epoch afresh."
            )

    def _load(self, state: dict[str, Any]) -> None:
        try:
            self.load_state_dict(state)
        except TypedataError as error:
            error.add_note("In a trainer, ignore_data_skip=True starts the epoch afresh.")
            raise

    def _has_length(self) -> bool:
        try:
            len(self)
        except TypeError:
            return False
        return True
