"""The arguments of everything but layers."""

from .table import DEFAULT, Code, Table

_NAME = {"*.name": "It changes no number."}
_DTYPE = {"*.dtype": "Precision is a variant of the strategies."}

# What losses and metrics take, as the targets and then the predictions. `examples.py` draws each kind.
_TARGETS = {
    "BinaryAccuracy BinaryIoU Binary*entropy Dice Tversky AUC Precision* Recall* *AtS* True* False*": "binary",
    "Circle": "embeddings",
    "CTC": "transcripts",
    "Sparse* *GeneralizedCrossEntropy": "labels",
    "Categorical* TopKCategoricalAccuracy OneHot*IoU F*Score": "one-hot",
    "Accuracy IoU MeanIoU": "classes",
    "Hinge SquaredHinge": "signs",
    "KLDivergence": "distributions",
    "Poisson *LogarithmicError *PercentageError": "positive",
    "Mean Sum": "values",
    "*Error Huber LogCosh CosineSimilarity *Correlation R2Score MeanMetricWrapper": "real",
}

# On data with two axes, `axis=1` is the last one. The sweep's own data has three.
LOSSES = Table(
    "losses",
    "Loss",
    _TARGETS,
    values={
        "alpha": 0.4,
        "apply_class_balancing": True,
        "axis": 1,
        "beta": 0.7,
        "delta": 0.3,
        "from_logits": True,
        "gamma": 1.5,
        "ignore_class": 1,
        "label_smoothing": 0.2,
        "margin": 0.25,
        "q": 0.3,
        "remove_diagonal": False,
    },
    variants={
        "Sparse*entropy": [{"axis": DEFAULT}, {"from_logits": DEFAULT, "ignore_class": DEFAULT}],
        "CategoricalFocalCrossentropy": [{}, {"from_logits": DEFAULT, "axis": DEFAULT, "alpha": [0.1, 0.2, 0.3, 0.4]}],
        "*entropy": [{}, {"from_logits": DEFAULT, "axis": DEFAULT}],
        "Dice Tversky": [{}, {"axis": DEFAULT}],
        "Circle": [{"gamma": 4.0}, {"gamma": 4.0, "remove_diagonal": DEFAULT}],
    },
    options={"reduction": ["sum", "none", "mean", "mean_with_sample_weight"]},
    left_out=_NAME | _DTYPE,
)

_DENSE_CLASSES = {"sparse_y_true": False, "sparse_y_pred": False}
METRICS = Table(
    "metrics",
    "Metric",
    _TARGETS,
    values={
        "average": "weighted",
        "axis": 1,
        "beta": 2.0,
        "class_aggregation": "variance_weighted_average",
        "class_id": 2,
        "fn": Code("keras.losses.huber"),
        "from_logits": True,
        "ignore_class": 1,
        "k": 2,
        "label_smoothing": 0.2,
        "num_classes": 4,
        "num_regressors": 2,
        "num_thresholds": 12,
        "precision": 0.61,
        "recall": 0.61,
        "sensitivity": 0.61,
        "specificity": 0.61,
        "target_class_ids": [0, 2],
        "threshold": 0.3,
        "thresholds": 0.3,
    },
    variants={
        "AUC": [
            {"thresholds": DEFAULT, "curve": "PR"},
            {"thresholds": [0.2, 0.45, 0.8], "from_logits": DEFAULT, "summation_method": "minoring"},
            {"thresholds": DEFAULT, "multi_label": True, "num_labels": 4, "label_weights": [1.0, 2.0, 0.5, 3.0]},
            {"thresholds": DEFAULT, "curve": "PR", "summation_method": "majoring", "label_weights": [1, 2, 0.5, 3]},
        ],
        "BinaryIoU": [{"target_class_ids": [1]}],
        "F*Score": [{}, {"average": "micro"}, {"average": "macro", "threshold": DEFAULT}],
        "IoU MeanIoU": [{"axis": DEFAULT}, _DENSE_CLASSES],
        "OneHot*IoU": [{}, {"sparse_y_pred": True, "axis": DEFAULT, "ignore_class": DEFAULT}],
        "Precision Recall": [{}, {"thresholds": DEFAULT, "class_id": DEFAULT, "top_k": 2}],
        "R2Score": [{"num_regressors": DEFAULT}, {"class_aggregation": DEFAULT}],
        "SparseCategoricalCrossentropy": [{"axis": DEFAULT}, {"from_logits": DEFAULT, "ignore_class": DEFAULT}],
        "SparseTopKCategoricalAccuracy": [{}, {"from_sorted_ids": True}],
        "*entropy": [{}, {"from_logits": DEFAULT, "axis": DEFAULT}],
    },
    left_out=_NAME | _DTYPE,
)

OPTIMIZERS = Table(
    "optimizers",
    "Optimizer",
    {"Ada* Ftrl Lamb Lion LossScaleOptimizer Muon Nadam RMSprop SGD ScheduleFreeAdamW MultiOptimizer": "gradients"},
    values={
        "adam_beta_1": 0.7,
        "adam_beta_2": 0.9,
        "adam_lr_ratio": 0.5,
        "adam_weight_decay": 0.2,
        "amsgrad": True,
        "beta": 0.3,
        "beta_1": 0.7,
        "beta_2": 0.8,
        "beta_2_decay": -0.6,
        "centered": True,
        "clip_threshold": 0.8,
        "dynamic_growth_steps": 2,
        "epsilon": 0.01,
        "epsilon_1": 0.001,
        "epsilon_2": 0.5,
        "exclude_embeddings": False,
        "initial_accumulator_value": 0.3,
        "initial_scale": 8.0,
        "inner_optimizer": Code("keras.optimizers.SGD(learning_rate=0.05, momentum=0.6)"),
        "l1_regularization_strength": 0.02,
        "l2_regularization_strength": 0.4,
        "l2_shrinkage_regularization_strength": 0.1,
        "learning_rate": 0.05,
        "learning_rate_power": -0.4,
        "momentum": 0.6,
        "muon_a": 3.0,
        "muon_b": -3.2,
        "muon_c": 1.2,
        "nesterov": True,
        "ns_steps": 3,
        "optimizer_map": Code(
            "keras.optimizers.OptimizerMap(keras.optimizers.SGD(0.05), {'.*bias': keras.optimizers.SGD(0.2)})"
        ),
        "relative_step": False,
        "rho": 0.8,
        "rms_rate": 0.3,
        "warmup_steps": 3,
        "weight_decay": 0.1,
    },
    variants={
        "Adafactor": [{}, {"relative_step": DEFAULT, "learning_rate": 0.6}],
        "Adam": [{"amsgrad": DEFAULT}, {}],
        "Muon": [{"nesterov": False}, {"exclude_layers": ["kernel"]}],
        "RMSprop": [{}, {"centered": DEFAULT, "momentum": DEFAULT}],
        "SGD": [{}, {"nesterov": DEFAULT}],
    },
    options={
        "clipnorm": {"clipnorm": 0.2},
        "clipvalue": {"clipvalue": 0.1},
        "global_clipnorm": {"global_clipnorm": 0.2},
        "gradient_accumulation_steps": {"gradient_accumulation_steps": 2},
        "loss_scale_factor": {"loss_scale_factor": 8.0},
        "use_ema": {"use_ema": True, "ema_momentum": 0.6},
        "ema_overwrite_frequency": {"use_ema": True, "ema_momentum": 0.6, "ema_overwrite_frequency": 3},
    },
    left_out=_NAME | {"*.ema_momentum": "It is set together with use_ema."},
)

SCHEDULES = Table(
    "optimizers.schedules",
    "LearningRateSchedule",
    {"*Decay CosineDecayRestarts": "steps"},
    values={
        "alpha": 0.2,
        "boundaries": [2, 5],
        "cycle": True,
        "decay_rate": 0.6,
        "decay_steps": 3,
        "end_learning_rate": 0.01,
        "first_decay_steps": 3,
        "initial_learning_rate": 0.05,
        "m_mul": 0.7,
        "power": 2.0,
        "staircase": True,
        "t_mul": 1.5,
        "values": [0.05, 0.02, 0.08],
        "warmup_steps": 2,
        "warmup_target": 0.1,
    },
    variants={
        "CosineDecay": [{}, {"warmup_steps": DEFAULT, "warmup_target": DEFAULT}],
        "CosineDecayRestarts": [{}, {"t_mul": 1.0, "first_decay_steps": 4}],
        "ExponentialDecay InverseTimeDecay": [{}, {"staircase": DEFAULT}],
        "PolynomialDecay": [{}, {"cycle": DEFAULT}],
    },
    left_out=_NAME,
)

REGULARIZERS = Table(
    "regularizers",
    "Regularizer",
    {"L1 L2 L1L2 OrthogonalRegularizer": "a kernel"},
    values={"factor": 0.3, "l1": 0.03, "l2": 0.07, "mode": "columns"},
    variants={"OrthogonalRegularizer": [{}, {"mode": DEFAULT}]},
)

CONSTRAINTS = Table(
    "constraints",
    "Constraint",
    {"*Norm NonNeg": "a kernel"},
    values={"axis": 1, "max_value": 0.7, "min_value": 0.5, "rate": 0.6},
    left_out={"RadialConstraint": "Only Keras 2 has it."},
)

# A callback that takes "a folder" needs the name `folder` in its source. Most others take a figure to monitor.
CALLBACKS = Table(
    "callbacks",
    "Callback",
    {
        "BackupAndRestore CSVLogger ModelCheckpoint": "a folder",
        "SwapEMAWeights": "use_ema",
        "EarlyStopping History LambdaCallback LearningRateScheduler ReduceLROnPlateau TerminateOnNaN": "loss",
    },
    values={
        "append": True,
        "backup_dir": Code("folder + '/backup'"),
        "baseline": 4.5,
        "cooldown": 2,
        "factor": 0.5,
        "filename": Code("folder + '/log.csv'"),
        "filepath": Code("folder + '/{epoch}.keras'"),
        "min_delta": 0.3,
        "min_lr": 0.03,
        "monitor": "loss",
        "patience": 2,
        "restore_best_weights": True,
        "schedule": Code("lambda epoch, rate: rate * 0.5 + 0.01 * epoch"),
        "separator": ";",
        "start_from_epoch": 1,
    },
    variants={
        "BackupAndRestore": [{}, {"save_freq": 2, "double_checkpoint": True, "delete_checkpoint": False}],
        "EarlyStopping": [{}, {"mode": "max", "baseline": DEFAULT}, {"baseline": 0.5, "start_from_epoch": DEFAULT}],
        "ModelCheckpoint": [
            {"save_best_only": True, "mode": "max", "initial_value_threshold": 4.5},
            {"filepath": Code("folder + '/{epoch}.weights.h5'"), "save_weights_only": True, "save_freq": 6},
        ],
        "ReduceLROnPlateau": [{"patience": 1}, {"mode": "max", "cooldown": DEFAULT}],
        "SwapEMAWeights": [{}, {"swap_on_epoch": True}],
        "TerminateOnNaN": [{}, {"raise_error": True}],
    },
    left_out={
        "*.verbose": "It only prints.",
        "CallbackList": "It is how fit() calls the others.",
        "LambdaCallback.on_*": "The check of this callback passes each hook.",
        "OrbaxCheckpoint": "It needs a package that the stacks do not have.",
        "ProgbarLogger": "It only prints.",
        "TensorBoard": "It changes no training, and one check reads what it logs.",
        "RemoteMonitor": "It only reports, and does so over the network.",
    },
)
