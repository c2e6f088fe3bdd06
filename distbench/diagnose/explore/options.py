"""The features that are not classes of Keras's API: options, masks, weights, kinds of input, strategies and laws."""

from distbench.core import strategies
from distbench.core.laws import Law
from distbench.core.stack_names import TENSORFLOW
from distbench.diagnose.explore.features import VOCABULARY, Feature, Slot, Targets
from distbench.judge.features import has_strategy, kind_feature

CLIPPING, MASK = "gradient clipping", "mask"

EMBEDDING = Feature("Embedding", Slot.INPUT, f"keras.layers.Embedding({VOCABULARY}, 4)")
MASK_ZERO = Feature(
    "mask_zero", Slot.INPUT, f"keras.layers.Embedding({VOCABULARY}, 4, mask_zero=True)", ("Embedding", MASK)
)
MASKING = Feature("Masking", Slot.INPUT, "keras.layers.Masking()", (MASK,))
DICT_INPUTS = Feature("dict inputs", Slot.INPUT)

STEP_TARGETS = Feature("a target for each time step", Slot.OUTPUT)
TWO_OUTPUTS = Feature("loss_weights", Slot.OUTPUT, also=("several outputs",))
DICT_OUTPUTS = Feature("dict outputs", Slot.OUTPUT, also=("several outputs",))

SHARED = Feature("shared layer", Slot.STRUCTURE)
NESTED = Feature("nested model", Slot.STRUCTURE)

LOSS_SCALING = Feature("LossScaleOptimizer", Slot.OPTIMIZER_OPTION, excludes=("loss_scale_factor",))

SAMPLE_WEIGHT = Feature("sample_weight", Slot.WEIGHTS)
WEIGHTED_METRICS = Feature("weighted_metrics", Slot.WEIGHTS, also=("sample_weight",))
CLASS_WEIGHT = Feature(
    "class_weight",
    Slot.WEIGHTS,
    "class_weight={0: 0.5, 1: 1.0, 2: 3.0, 3: 2.0}",
    excludes=(Slot.OUTPUT.any,),
    targets=(Targets.ONE_HOT, Targets.LABELS),
)

VALIDATION = Feature("validation_data", Slot.FIT_OPTION)
PY_DATASET = Feature("PyDataset", Slot.SOURCE)
DATASET = Feature("tf.data.Dataset", Slot.SOURCE)
ENDLESS = Feature("steps_per_epoch", Slot.SOURCE, "steps_per_epoch=5", (DATASET.name,))
PARTIAL_BATCH = Feature("partial last batch", Slot.LAST_BATCH)

# It is not drawn, since the law `eager` covers it.
RUN_EAGERLY = Feature("run_eagerly", Slot.COMPILE_OPTION, "run_eagerly=True")
# XLA is compared with the plain run as a law is. It can compile a step over replicas only on an accelerator.
XLA = Feature("jit_compile", Slot.LAW, strategies.XLA, excludes=(Slot.STRATEGY.any,))

_OPTIONS = (
    *(EMBEDDING, MASK_ZERO, MASKING, DICT_INPUTS, STEP_TARGETS, TWO_OUTPUTS, DICT_OUTPUTS),
    *(SHARED, NESTED, LOSS_SCALING, SAMPLE_WEIGHT, WEIGHTED_METRICS, CLASS_WEIGHT),
    *(VALIDATION, PY_DATASET, PARTIAL_BATCH),
    *(
        Feature(name, Slot.OPTIMIZER_OPTION, f"{name}={limit}", (CLIPPING,), excludes=(CLIPPING, *others))
        for name, limit, *others in (
            ("clipnorm", 0.05, "clipvalue", "global_clipnorm"),
            ("clipvalue", 0.01, "clipnorm", "global_clipnorm"),
            ("global_clipnorm", 0.05, "clipnorm", "clipvalue"),
        )
    ),
    Feature("trainable=False", Slot.STRUCTURE, "trainable=False"),
    Feature("lora_rank", Slot.STRUCTURE, "lora_rank=2"),
    Feature("activity_regularizer", Slot.STRUCTURE, "activity_regularizer=keras.regularizers.L2(0.01)"),
    Feature("weight_decay", Slot.OPTIMIZER_OPTION, "weight_decay=0.1"),
    Feature("use_ema", Slot.OPTIMIZER_OPTION, "use_ema=True, ema_momentum=0.8", excludes=("use_ema",)),
    Feature("ema_overwrite_frequency", Slot.OPTIMIZER_OPTION, "use_ema=True, ema_overwrite_frequency=3", ("use_ema",)),
    Feature("loss_scale_factor", Slot.OPTIMIZER_OPTION, "loss_scale_factor=8.0", excludes=("mixed_float16",)),
    Feature("gradient_accumulation_steps", Slot.OPTIMIZER_OPTION, "gradient_accumulation_steps=3"),
    *(
        Feature(f"reduction={name!r}", Slot.LOSS_OPTION, f"reduction={name!r}", ("reduction",))
        for name in ("sum", "mean", "mean_with_sample_weight")
    ),
    Feature("steps_per_execution", Slot.COMPILE_OPTION, "steps_per_execution=2"),
    Feature("validation_split", Slot.FIT_OPTION, "validation_split=0.25", excludes=(Slot.SOURCE.any,)),
    Feature("validation_freq", Slot.FIT_OPTION, "validation_freq=2", (VALIDATION.name,)),
    Feature("validation_batch_size", Slot.FIT_OPTION, "validation_batch_size=4", (VALIDATION.name,)),
    Feature("validation_steps", Slot.FIT_OPTION, "validation_steps=1", (VALIDATION.name,)),
    Feature("initial_epoch", Slot.FIT_OPTION, "initial_epoch=1"),
    *(Feature(policy, Slot.PRECISION, variant) for variant, policy in strategies.PRECISION_POLICIES.items()),
)

# A name that is repeated is drawn more often.
_STRATEGIES = (*["mirrored-2"] * 6, *["sharded-2x2"] * 3, "one-device-0", "central-storage-2", "multiworker-2")

# The laws that would be skipped without a certain feature.
_LAW_NEEDS = {Law.DENSE: (EMBEDDING.name,), Law.WEIGHTED: (CLASS_WEIGHT.name,), Law.PADDED: (MASK_ZERO.name,)}


def options_on(backend: str) -> list[Feature]:
    """The options, strategies and laws that a backend has."""
    distributed = [
        Feature(kind_feature(strategies.parse_strategy(name).kind, backend), Slot.STRATEGY, name)
        for name in _STRATEGIES
        if has_strategy(backend, name)
    ]
    laws = [Feature(f"+{law}", Slot.LAW, law.value, (law.feature,), _LAW_NEEDS.get(law, ())) for law in Law]
    return [*_OPTIONS, *distributed, *laws, *([DATASET, ENDLESS, XLA] if backend == TENSORFLOW else [])]
