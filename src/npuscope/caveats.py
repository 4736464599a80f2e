"""Every warning's code, and what it does to the figures beside it. docs/warnings.md is made from this table."""

from typing import Literal, NamedTuple

Quantity = Literal["time", "layers", "memory", "accuracy", "outputs", "frame_rate"]
Effect = Literal["note", "lower_bound", "doubtful", "invalid", "cannot_run"]
"""From the mildest to the gravest. A figure that may be wrong is no sure lower bound either."""


class Caveat(NamedTuple):
    effect: Effect
    affects: tuple[Quantity, ...]
    meaning: str


TIME: tuple[Quantity, ...] = ("time",)
LAYERS: tuple[Quantity, ...] = ("layers",)
MEMORY: tuple[Quantity, ...] = ("memory",)
ACCURACY: tuple[Quantity, ...] = ("accuracy",)
OUTPUTS: tuple[Quantity, ...] = ("outputs",)
FRAME_RATE: tuple[Quantity, ...] = ("frame_rate",)
COSTS = TIME + LAYERS + MEMORY
EVERYTHING = COSTS + ACCURACY + OUTPUTS + FRAME_RATE

# fmt: off
_ROWS: list[tuple[str, Effect, tuple[Quantity, ...], str]] = [
    # The model
    ("dynamic_shape", "note", COSTS, "The batch size is open, and the stored one is taken"),
    ("guessed_size", "doubtful", COSTS, "An input's size is open, or a layer's depends on the data"),
    ("resized_model", "note", COSTS, "The file fixes its size, so it was resized as a new export would be"),
    ("signature_taken", "note", COSTS, "The model has several signatures, and the figures are for one"),
    ("converted_from_onnx", "note", OUTPUTS, "The model was converted from ONNX, which may change its layout"),
    ("conversion_differs", "doubtful", EVERYTHING, "The converted model does not give onnxruntime's outputs"),
    ("stale_shapes", "note", COSTS, "Stored shapes did not follow from the input, and were worked out again"),

    # Estimates
    ("unsupported_operator", "cannot_run", EVERYTHING, "The runtime has no kernel for an operator"),
    ("unsupported_type", "cannot_run", EVERYTHING, "A kernel refuses a layer's type"),
    ("unsupported_use", "cannot_run", EVERYTHING, "A kernel refuses a layer's shape, operands or options"),
    ("other_accelerator", "cannot_run", EVERYTHING, "The file is compiled for another accelerator"),
    ("custom_operator", "lower_bound", COSTS, "The model runs only if the application supplies a kernel"),
    ("unknown_cost", "lower_bound", TIME, "An operator has no cost model, or a loop no known count"),
    ("ram_exceeded", "note", MEMORY, "The arena does not fit in the chip's RAM. Every gate fails"),
    ("flash_exceeded", "note", MEMORY, "The model and its code do not fit in flash. Every gate fails"),
    ("ram_tight", "note", MEMORY, "Too little RAM is left for the application. The verdict is `close`"),
    ("flash_tight", "note", MEMORY, "Too little flash is left for the application. The verdict is `close`"),
    ("float_model", "note", TIME + LAYERS, "The NPU is of no use to a float model, or is slower than the CPU"),
    ("fell_back_to_cpu", "note", LAYERS, "An accelerator was wanted, and took no operator"),
    ("no_measurements", "note", TIME, "The estimate is derived from a sibling chip, with a wider range"),
    ("few_measurements", "note", TIME, "Few models were measured on this engine, so a miss can be large"),
    ("unmeasured_work", "note", TIME, "No board row covers this kind of work, so the range is wider"),
    ("needs_newer_runtime", "doubtful", COSTS, "Only a LiteRT newer than NXP's TFLite 2.19 has the kernel"),
    ("older_runtime", "note", TIME, "The time depends much on the age of the board's software"),
    ("vela_failed", "doubtful", COSTS, "Vela failed, so the model may not compile for the board"),
    ("compiler_failed", "doubtful", COSTS, "NXP's compiler failed, so the model may not convert"),
    ("placement_unknown", "doubtful", COSTS, "The compiler left much on the CPU, and did not say what"),
    ("release_assumed", "note", TIME, "The release of NXP's converter that the placement is modelled on"),
    ("placement_disputed", "note", TIME, "Releases of NXP's converter differ, so the range covers each placement"),
    ("depends_on_release", "doubtful", COSTS, "An operator has no CPU kernel, and only some converters take it"),
    ("converter_limit", "note", TIME, "An old converter left a model with such large tensors on the CPU"),
    ("converted_file", "note", TIME, "The placement and sizes are those of a file that is already compiled"),
    ("compiler_skipped", "note", TIME + LAYERS, "A large model has its verdict without the compiler"),
    ("chip_unstated", "doubtful", COSTS, "A compiled file does not say which chip it is for"),
    ("compiler_unused", "note", COSTS, "NXP's compiler is absent or cannot take the options given"),
    ("compiler_implausible", "note", TIME, "The compiler's cycles are too few, so the time is modelled"),
    ("placement_modelled", "note", LAYERS, "The compiler's cycles are used, with a modelled placement"),

    # Logs
    ("npu_only", "lower_bound", COSTS, "The figures cover the NPU, and not the CPU's share"),
    ("truncated", "lower_bound", TIME + LAYERS, "The log is cut off"),
    ("may_be_truncated", "lower_bound", TIME + LAYERS, "The log cannot show that it is whole. Give its model"),
    ("partial_inference", "note", TIME, "An inference that is cut off was left out"),
    ("several_runs", "note", TIME, "The log holds several runs, and one is shown"),
    ("repeats_assumed", "doubtful", TIME + LAYERS, "Repeating events were read as several inferences"),
    ("unlike_runs", "doubtful", TIME + LAYERS, "The inferences differ, as two models' would. The last kind is shown"),
    ("events_interrupted", "doubtful", TIME + LAYERS, "Other lines part the events, which may be of two models"),
    ("events_left_out", "note", LAYERS, "Events that time the set-up are not layers"),
    ("layers_unchecked", "doubtful", LAYERS, "Nothing shows that the layers belong to the log's total"),
    ("other_run_failed", "doubtful", EVERYTHING, "Another run in the same log failed"),
    ("totals_only", "doubtful", TIME + LAYERS, "The totals by operator type may cover several inferences"),
    ("layers_do_not_add_up", "doubtful", TIME + LAYERS, "The layers and the total disagree"),
    ("layers_missing", "lower_bound", LAYERS, "The log's own total is used, and some layers are missing"),
    ("control_flow", "doubtful", TIME + LAYERS, "Times around WHILE, IF and CALL_ONCE may be miscounted"),
    ("time_unit", "doubtful", TIME, "The times look 1,000 times off for their layout"),
    ("coarse_ticks", "doubtful", TIME, "A tick is many cycles, and the clock given may be the core's"),
    ("clock_mismatch", "doubtful", TIME, "The firmware's own times contradict the clock given"),
    ("clock_guessed", "doubtful", TIME, "The log shows the rate of its ticks only roughly"),
    ("clock_inferred", "note", TIME, "The rate of the ticks follows from the log's own times"),
    ("clock_unknown", "note", TIME, "The rate of the ticks is unknown, so there are cycles and no time"),
    ("no_timer", "invalid", TIME, "The firmware's timer is not running"),
    ("no_times", "note", TIME, "The log has no times"),
    ("no_cycles", "note", TIME, "This release of the compiler prints no cycles"),
    ("outliers", "doubtful", TIME, "The runs differ so much that their mean is not typical"),
    ("simulator", "invalid", TIME, "The times come from a simulator on a PC"),
    ("instrumented", "invalid", TIME, "The total includes the driver's profiling"),
    ("engine_unknown", "doubtful", LAYERS, "Nothing shows which hardware ran the model"),
    ("graph_dropped", "note", LAYERS, "The compiler failed on a part, and left it on the CPU"),
    ("conversion_ratio", "note", LAYERS, "How many operators the compiler converted"),
    ("low_conversion", "note", LAYERS, "The compiler left most operators on the CPU"),
    ("compiler_warning", "note", LAYERS, "The compiler printed a warning"),
    ("model_unchecked", "note", LAYERS, "The log cannot show that the model given is the one that ran"),
    ("operators_unknown", "note", LAYERS, "Some nodes cannot be tied to the model's operators"),
    ("merged_rows", "note", LAYERS, "benchmark_model adds up kernels that share a name"),
    ("unnamed_layers", "note", LAYERS, "The driver printed counters with no layer names"),
    ("counters_unavailable", "note", LAYERS, "The driver's counters are switched off"),
    ("counters_unused", "note", LAYERS, "The driver's counters could not be tied to layers"),
    ("pmu_events_unknown", "note", LAYERS, "The log does not say which events were counted"),
    ("mcu_core", "note", MEMORY, "The profile is taken to be of the chip's Cortex-M core"),

    # Measuring
    ("untried_on_hardware", "note", TIME, "This path is tested only against stand-ins and replayed logs"),
    ("noisy", "note", TIME, "The runs vary or drift. Gates allow for the spread"),
    ("throttled", "doubtful", TIME, "The clock was held below its maximum"),
    ("too_many_threads", "doubtful", TIME, "There were more threads than cores"),
    ("machine_busy", "doubtful", TIME, "The hub did other work during the run"),
    ("xnnpack_forced", "doubtful", TIME, "The library applied XNNPACK unasked"),
    ("version_mismatch", "doubtful", TIME, "The Neutron converter and driver are of different releases"),
    ("delegate_unused", "note", TIME, "XNNPACK took no operator, so TFLite's own kernels ran the model"),
    ("unit_assumed", "note", LAYERS, "An unknown delegate is taken to drive an NPU"),
    ("ignored_flags", "note", TIME, "Some options had no effect on the run"),
    ("zero_copy_failed", "note", TIME, "The run was repeated without Neutron's zero-copy mode"),
    ("zero_copy_variable", "note", TIME, "NEUTRON_ENABLE_ZERO_COPY is not a number, and so means off"),
    ("no_layers", "note", LAYERS, "There are no layers"),
    ("layer_sum", "note", LAYERS, "The layers come from a slower pass. Read them as shares"),
    ("instrumented_layers", "note", LAYERS, "The layers, but not the total, include the driver's profiling"),
    ("untied_layers", "note", LAYERS, "Some nodes name no operator"),
    ("no_ticks", "note", LAYERS, "There are no times for Neutron's ticks"),
    ("tick_unit", "note", LAYERS, "Neutron's ticks outlast the inference, so they have no times"),
    ("ticks_unnamed", "note", LAYERS, "Neutron's ticks could not be named"),
    ("no_counters", "note", LAYERS, "The driver gave no cycle or DDR counts"),
    ("no_ddr_bandwidth", "note", LAYERS, "DDR traffic could not be counted"),

    # Pipelines and accuracy
    ("no_decoder", "lower_bound", FRAME_RATE, "The time of a frame leaves out the decoding of its outputs"),
    ("few_frames", "doubtful", FRAME_RATE, "Too few frames ran for a steady rate"),
    ("over_budget", "note", FRAME_RATE, "The pipeline's p99 is over its budget"),
    ("sweep_cut_short", "note", FRAME_RATE, "A greater depth would not start"),
    ("neutron_mode_changed", "note", FRAME_RATE, "The pipeline ran in another mode than the model alone"),
    ("images_left_out", "doubtful", ACCURACY, "Pictures in other formats were not read"),
    ("images_skipped", "doubtful", ACCURACY, "Damaged images were skipped"),
    ("images_unlabelled", "doubtful", ACCURACY, "Some images have no ground truth"),
    ("images_absent", "doubtful", ACCURACY, "Some images of the ground truth are not in the folder"),
    ("images_not_reached", "doubtful", ACCURACY, "Some images lay beyond the frames that ran"),
    ("image_size_differs", "doubtful", ACCURACY, "Images of another size than their labels were not scored"),
    ("labels_by_order", "doubtful", ACCURACY, "Labels were given to the images in order of name"),
    ("labels_shifted", "doubtful", ACCURACY, "The class numbers were shifted by a guess"),
    ("labels_may_be_shifted", "doubtful", ACCURACY, "The class numbers look off by one"),
    ("classes_assumed", "doubtful", ACCURACY, "The model's classes were guessed"),
    ("categories_unknown", "doubtful", ACCURACY, "The model has no class for some categories"),
    ("normalisation_assumed", "doubtful", ACCURACY, "The scaling of the pixels was guessed"),
    ("outputs_differ", "invalid", TIME + ACCURACY, "The accelerator's outputs are not the CPU's"),
    ("outputs_undecided", "doubtful", OUTPUTS, "The inputs prove nothing about the outputs"),

    # Optimising
    ("made_up_inputs", "note", OUTPUTS, "With no data, a change that rounds was proved on seeded inputs"),
    ("few_samples", "doubtful", ACCURACY + OUTPUTS, "Too few samples for a sure calibration or proof"),
    ("proof_adapted", "note", OUTPUTS, "How the samples, or the original model, were adapted for the proof"),
    ("more_to_gain", "note", TIME, "With sample data, optimising would change more"),

    # Comparisons, advice and calibration
    ("baseline_differs", "doubtful", TIME + LAYERS, "The baseline is of another chip, engine or setup"),
    ("baseline_release", "note", TIME, "The baseline is another release's estimate, so both ranges count"),
    ("few_layers_match", "note", LAYERS, "Few layers of the two runs line up"),
    ("advice_modelled", "note", TIME, "Some gains are modelled, as the compiler failed on them"),
    ("advice_incomplete", "note", TIME, "Not every change was tried"),
    ("nothing_to_write", "note", LAYERS, "There is no change to write"),
    ("not_saved", "note", TIME, "The run could not be stored in the history"),
    ("self_test_weak", "note", OUTPUTS, "A package's self-test has no expected output, or one that proves little"),
    ("one_model", "note", TIME, "A calibration on one model cannot be checked"),
    ("unknown_chip", "note", TIME, "A run does not show its chip"),
    ("far_from_estimate", "note", TIME, "A run is far from its estimate"),
]
# fmt: on

CAVEATS = {code: Caveat(effect, affects, meaning) for code, effect, affects, meaning in _ROWS}
