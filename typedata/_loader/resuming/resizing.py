"""Going on with an epoch on another number of ranks, or with batches of another size.

The batches taken so far become a `Stage` of the epoch, and the position starts again at 0. A pass
draws each stage's batches again to learn which samples are left, and makes new batches of those.
"""

from dataclasses import replace

from typedata._loader.config import Config
from typedata._loader.order.lengths import SampleSizes
from typedata._loader.order.packing import buckets_for
from typedata._loader.order.plans import BucketPlan, Plan
from typedata._loader.resuming import checkpoints
from typedata._loader.resuming.checkpoints import SIZES
from typedata._loader.resuming.progress import Progress, Settings, Stage
from typedata._schema.spec.layout import Layout
from typedata._workers.ranks import Share

MAY_DIFFER = (*SIZES, "batches", "even_batches")
"""The sizes, and the settings that follow from them."""


def is_resized(saved: Settings, now: Settings) -> bool:
    """Whether a size differs, while batches are still sized by the same argument."""
    differs = any(saved.get(name) != now[name] for name in SIZES)
    return differs and checkpoints.is_sized_alike(saved, now)


def close_stage(restored: Progress, now: Settings, plan: Plan, config: Config) -> None:
    """Make the batches that a checkpoint has taken a stage, and go on with the settings `now`."""
    assert restored.settings is not None
    saved = restored.settings()
    if restored.position:
        stage = checkpoints.stage_of(saved | {"position": restored.position})
        if obstacle := _obstacle(stage, restored, now, plan, config):
            sizes = {name: now[name] for name in SIZES}
            changes = checkpoints.differences(saved, sizes, checkpoints.WAS_AND_IS)
            cause = f"{'; '.join(changes)}, and {obstacle}"
            raise checkpoints.state_mismatch(restored.epoch, cause, "Build the loader as it was")
        restored.stages += (stage,)
    if saved["world_size"] != now["world_size"]:
        restored.rank = None
    restored.position, restored.settings = 0, now.copy


def _obstacle(stage: Stage, restored: Progress, now: Settings, plan: Plan, config: Config) -> str:
    """Why the rest of the epoch could lose samples with other sizes, or an empty string."""
    assert restored.settings is not None
    if plan.share.count != now["world_size"]:
        return "the batch sampler deals out its own batches"
    if restored.strict and not restored.settings().get("even_batches"):
        return "with even_batches=False one rank's state does not say how far the others came"
    global_batch = (plan.batch_size or 0) * plan.share.count
    keeps_steps = stage.batch_size and stage.batch_size * stage.world_size == global_batch
    if config.every_step or (config.stops_at_len and not keeps_steps):
        return "a trainer finds its place in the epoch from its count of steps"
    return ""


def earlier_plans(
    stages: tuple[Stage, ...], plan: Plan, config: Config, layout: Layout
) -> tuple[Plan, int] | None:
    """What `plan.earlier` is after these stages."""
    earlier = None
    for stage in stages:
        share = Share(0, stage.world_size)
        then = replace(plan, batch_size=stage.batch_size, share=share, earlier=earlier)
        if isinstance(then, BucketPlan):
            then.budgeted_total, then.refuses_surplus = stage.batches or 0, False
            buckets = buckets_for(layout, config.bucket_by, stage.max_tokens)
            then.sizes = SampleSizes(buckets, then.sizes.padded)
        earlier = then, stage.position
    return earlier
