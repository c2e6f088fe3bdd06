"""The arguments of layers."""

from typing import Any

from .table import DEFAULT, Code, Table

SEQUENCE, IMAGE, VOLUME, PICTURE = (5, 4), (5, 4, 2), (3, 4, 3, 2), (8, 8, 3)
TOKENS = (5,)
"""The shape of the only input that holds integers. They are below VOCABULARY."""
VOCABULARY = 7

NOISE = "*Dropout SpatialDropout?D GaussianNoise"
AUGMENTATION = "Random* RandAugment AugMix CutMix MixUp Solarization"
MERGING = "Add Average Concatenate Dot Maximum Minimum Multiply Subtract"
TAKES_A_LIST = f"{MERGING} Attention AdditiveAttention"
TAKES_QUERY_AND_VALUE = "MultiHeadAttention Group*QueryAttention"


def _layer(source: str) -> Code:
    return Code(f"keras.layers.{source}")


_DILATED = {"strides": DEFAULT, "dilation_rate": 2, "use_bias": False}
_STRIDED = {"kernel_size": 3, "strides": 2, "padding": "same"}
_DROPOUT = {"dropout": 0.4, "recurrent_dropout": 0.3}
_FORWARDS = {"go_backwards": DEFAULT, "return_sequences": DEFAULT, "activation": DEFAULT}
_OTHER_GATES = {"use_bias": False, "unit_forget_bias": False, "reset_after": False}
_RECURRENT: list[dict[str, Any]] = [
    {},
    _FORWARDS | _OTHER_GATES | {"unroll": True, "return_state": True},
    _FORWARDS | {"stateful": True, "unit_forget_bias": False, "recurrent_activation": DEFAULT},
    _FORWARDS | _DROPOUT | {"unroll": True},
]
_LORA = {"lora_rank": 2, "lora_alpha": 3}
_UNSCALED = {"center": False, "scale": False}

LAYERS = Table(
    "layers",
    "Layer",
    takes={
        "ConvLSTM1D": (2, 4, 2),
        "ConvLSTM2D": (2, 4, 3, 2),
        "ConvLSTM3D": (2, 3, 3, 3, 2),
        "*Embedding": TOKENS,
        AUGMENTATION: PICTURE,
        "*Conv1D Conv1DTranspose MaxPooling1D AveragePooling1D GlobalAveragePooling1D SpatialDropout1D": SEQUENCE,
        "*Conv2D Conv2DTranspose MaxPooling2D AveragePooling2D SpatialDropout2D": IMAGE,
        "Conv3D Conv3DTranspose MaxPooling3D AveragePooling3D SpatialDropout3D": VOLUME,
        f"*Dense *Normalization *Attention *RNN* GRU* LSTM* Bidirectional TimeDistributed {MERGING} {NOISE}": SEQUENCE,
        "Activation ActivityRegularization ELU *ReLU Masking Softmax": SEQUENCE,
    },
    values={
        "activation": "softsign",
        "axes": 2,
        "axis": 1,
        "depth_multiplier": 2,
        "epsilon": 0.05,
        "filters": 2,
        "go_backwards": True,
        "head_dim": 3,
        "input_dim": VOCABULARY,
        "kernel_size": 2,
        "key_dim": 3,
        "l1": 0.03,
        "l2": 0.07,
        "logit_soft_cap": 2.0,
        "mask_value": 1.0,
        "mask_zero": True,
        "max_value": 0.9,
        "momentum": 0.7,
        "negative_slope": 0.2,
        "normalize": True,
        "num_heads": 2,
        "num_key_value_heads": 2,
        "num_query_heads": 4,
        "output_dim": 3,
        "pool_size": 3,
        "power_iterations": 2,
        "rate": 0.3,
        "recurrent_activation": "tanh",
        "return_sequences": True,
        "shared_axes": [1],
        "stddev": 0.7,
        "threshold": 0.2,
        "tie_weights": False,
        "units": 3,
        # The rest are those of image augmentation.
        "addition_factor": 0.2,
        "all_ops": False,
        "alpha": 0.6,
        "brightness_factor": 0.2,
        "chain_depth": 1,
        "contrast_factor": 0.2,
        "factor": 0.4,
        "fill_mode": "constant",
        "fill_value": 0.5,
        "height": 6,
        "height_factor": 0.3,
        "hue_factor": 0.2,
        "interpolation": "nearest",
        "mode": "horizontal",
        "num_chains": 1,
        "num_ops": 1,
        "saturation_factor": 0.2,
        "sigma": 0.8,
        "threshold_factor": 0.5,
        "value_range": (0, 1),
        "width": 5,
        "width_factor": 0.2,
        "x_factor": 0.3,
        "y_factor": 0.2,
    },
    variants={
        "AdditiveAttention": [{}, {"use_scale": False}, {"dropout": 0.4}],
        "Attention": [{"use_scale": True}, {"use_scale": True, "score_mode": "concat"}, {"dropout": 0.4}],
        "BatchNormalization": [
            {"synchronized": Code("keras.backend.backend() == 'tensorflow'"), "axis": DEFAULT},
            _UNSCALED,
            {"axis": DEFAULT, "renorm": True, "renorm_clipping": {"rmax": 1.1, "dmax": 0.1}, "renorm_momentum": 0.6},
        ],
        "Bidirectional": [
            {"layer": _layer("SimpleRNN(3, return_sequences=True, unroll=True)"), "merge_mode": "mul"},
            {"layer": _layer("GRU(3)"), "backward_layer": _layer("LSTM(3, go_backwards=True)"), "merge_mode": "ave"},
        ],
        "Conv1D": [_STRIDED, _DILATED | {"padding": "causal"}, {"groups": 2}],
        "Conv?D": [_STRIDED, _DILATED, {"groups": 2}],
        "Conv?DTranspose": [_STRIDED, {"strides": 2, "output_padding": 1, "use_bias": False}],
        "ConvLSTM?D": [
            _STRIDED,
            _FORWARDS | _OTHER_GATES | _DILATED | {"return_state": True, "stateful": True},
            _FORWARDS | _DROPOUT,
        ],
        "*Conv?D": [_STRIDED, _DILATED],
        "Dense": [{}, {"use_bias": False} | _LORA],
        "Dropout AlphaDropout": [{}, {"noise_shape": (None, 1, 4)}],
        "EinsumDense": [
            {"equation": "abc,cd->abd", "output_shape": (5, 3), "bias_axes": "bd"},
            {"equation": "abc,cde->abde", "output_shape": (5, 2, 3)} | _LORA,
        ],
        "*Embedding": [{}, {"mask_zero": DEFAULT, "tie_weights": DEFAULT} | _LORA],
        "GlobalAveragePooling1D": [{"keepdims": True}, {"data_format": "channels_first"}],
        "GroupNormalization": [{"groups": 2, "axis": DEFAULT}, _UNSCALED | {"groups": -1}],
        "LayerNormalization": [{}, _UNSCALED | {"axis": [1, 2]}, {"axis": DEFAULT}],
        "MultiHeadAttention Group*QueryAttention": [
            {},
            {"use_bias": False, "output_shape": (3,), "attention_axes": (1,), "sliding_window": 2},
            {"use_gate": True},
            {"value_dim": 2},
            {"dropout": 0.4},
        ],
        "Normalization": [
            {"axis": DEFAULT, "mean": [0.1, 0.2, 0.3, 0.4], "variance": [0.5, 1.0, 2.0, 3.0]},
            {"invert": True},
        ],
        "*Pooling?D": [_STRIDED],
        "RandomElasticTransform": [{"scale": 0.9, "factor": 0.9}],
        "RandomPerspective": [{"scale": 0.5}],
        "RandomErasing": [{"scale": (0.1, 0.4)}],
        "RandomGaussianBlur": [{"kernel_size": 5}],
        "RandomPosterization": [{"factor": 3}],
        "RMSNormalization": [{"axis": DEFAULT}, {}],
        "RNN": [
            {"cell": _layer("SimpleRNNCell(3)"), "zero_output_for_mask": True, "unroll": True},
            _FORWARDS | {"cell": _layer("GRUCell(3)"), "return_state": True, "stateful": True},
        ],
        "*Cell": [{}, _OTHER_GATES, _DROPOUT],
        "GRU LSTM SimpleRNN": _RECURRENT,
        "SpatialDropout[23]D": [{}, {"data_format": "channels_first"}],
        "SpectralNormalization TimeDistributed": [{"layer": _layer("Dense(3)")}],
        "StackedRNNCells": [{"cells": Code("[keras.layers.SimpleRNNCell(3), keras.layers.GRUCell(2)]")}],
        "TernaryDense": [{}, {"threshold": DEFAULT, "use_bias": False}],
    },
    options={
        "*_initializer": "keras.initializers.Constant({})",
        "*_regularizer": "keras.regularizers.L2({})",
        "*_constraint": "keras.constraints.MaxNorm({})",
        "seed": "{}",
    },
    left_out={
        "Wrapper AbstractRNNCell": "It is a base class.",
        "ThresholdedReLU": "Only Keras 2 has it.",
        "FlaxLayer JaxLayer TFSMLayer TorchModuleWrapper Lambda Pipeline": "It runs the user's own code.",
        "*Lookup Discretization TextVectorization": "It has no gradient, and checks/saving.py checks its state.",
        "Hash* CategoryEncoding": "It encodes the input, and has no state and no gradient.",
        "AutoContrast CenterCrop *Equalization MaxNumBoundingBoxes Resizing Rescaling *Spectrogram": (
            "It prepares the input, and draws and learns nothing."
        ),
        "Mosaic": "It is written for object detection, with the bounding boxes of the input pipeline.",
        "Adaptive*Pooling?D Global*Pooling?D Cropping?D UpSampling?D ZeroPadding?D Flatten Identity InputLayer "
        "Permute RepeatVector Reshape": "It has no weights, state, mask of its own or training-time behaviour.",
        "*.name": "It changes no number.",
        "*.dtype *.reverse_dtype": "Precision is a variant of the strategies.",
        "*.data_format": "A check of its own compares channels_first with channels_last.",
        "Conv?DTranspose.dilation_rate": "TensorFlow's kernels for CPUs lack it.",
        "*.use_cudnn *.flash_attention": "It chooses a kernel for GPUs.",
        "*.quantization_config": "Quantization is for inference.",
        "*.weights": "It only sets the initial weights.",
    },
)
