"""Each command's flags. Do not edit: `REWRITE_KEYWORDS=1 cargo test --release --lib python_keywords`."""

# fmt: off
# ruff: noqa: E501

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import Any, Literal, TypedDict

Path = str | PathLike[str]
Pairs = Mapping[Any, object]
ClassNames = Path | Iterable[str] | Mapping[int, str]


class _BenchInspect(TypedDict, total=False):
    max_activation_kb: float | None
    max_model_kb: float | None


class _CompareRecover(TypedDict, total=False):
    all_scores_a: bool | None
    all_scores_b: bool | None
    at_false_alarm_rate_a: float | str | Iterable[float | str] | None
    at_false_alarm_rate_b: float | str | Iterable[float | str] | None
    at_recall_a: float | str | Iterable[float | str] | None
    at_recall_b: float | str | Iterable[float | str] | None
    axes_a: int | Iterable[int] | None
    axes_b: int | Iterable[int] | None
    bf16_turbo_mode_a: bool | None
    bf16_turbo_mode_b: bool | None
    bgr_a: bool | None
    bgr_b: bool | None
    class_names_a: ClassNames | None
    class_names_b: ClassNames | None
    class_order_a: int | Iterable[int] | None
    class_order_b: int | Iterable[int] | None
    compile_a: str | None
    compile_b: str | None
    compile_timeout_a: float | None
    compile_timeout_b: float | None
    compute_a: int | str | Iterable[int | str] | None
    compute_b: int | str | Iterable[int | str] | None
    compute_option_a: str | Iterable[str] | Pairs | None
    compute_option_b: str | Iterable[str] | Pairs | None
    compute_timeout_a: float | None
    compute_timeout_b: float | None
    crop_a: float | str | None
    crop_b: float | str | None
    crop_mode_a: Literal["shorter", "shorter-floor", "squash", "squash-floor"] | None
    crop_mode_b: Literal["shorter", "shorter-floor", "squash", "squash-floor"] | None
    dynamic_backends_path_a: Path | None
    dynamic_backends_path_b: Path | None
    env_a: str | Iterable[str] | Pairs | None
    env_b: str | Iterable[str] | Pairs | None
    fp16_turbo_mode_a: bool | None
    fp16_turbo_mode_b: bool | None
    input_name_a: str | None
    input_name_b: str | None
    input_shape_a: int | str | Iterable[int | str] | None
    input_shape_b: int | str | Iterable[int | str] | None
    label_offset_a: int | None
    label_offset_b: int | None
    layout_a: Literal["nhwc", "nchw"] | None
    layout_b: Literal["nhwc", "nchw"] | None
    letterbox_a: int | None
    letterbox_b: int | None
    max_drop: float | str | None
    mean_a: float | Iterable[float] | None
    mean_b: float | Iterable[float] | None
    model_config_a: Path | None
    model_config_b: Path | None
    multi_label_a: bool | None
    multi_label_b: bool | None
    normalize_a: Literal["none", "unit", "signed", "imagenet", "per-case", "pcm"] | None
    normalize_b: Literal["none", "unit", "signed", "imagenet", "per-case", "pcm"] | None
    orient_a: Literal["transpose", "flip-left-right", "flip-top-bottom", "rotate-90", "rotate-180", "rotate-270", "transverse"] | None
    orient_b: Literal["transpose", "flip-left-right", "flip-top-bottom", "rotate-90", "rotate-180", "rotate-270", "transverse"] | None
    output_name_a: str | None
    output_name_b: str | None
    present_classes_only_a: bool | None
    present_classes_only_b: bool | None
    python_a: Path | None
    python_b: Path | None
    recompile_a: bool | None
    recompile_b: bool | None
    resampler_a: Literal["pillow-bilinear", "pillow-bicubic", "opencv-linear", "opencv-area", "tf-bilinear", "nearest", "armnn"] | None
    resampler_b: Literal["pillow-bilinear", "pillow-bicubic", "opencv-linear", "opencv-area", "tf-bilinear", "nearest", "armnn"] | None
    rgb_a: bool | None
    rgb_b: bool | None
    runtime_library_a: Path | None
    runtime_library_b: Path | None
    score_kind_a: Literal["probabilities", "logits"] | None
    score_kind_b: Literal["probabilities", "logits"] | None
    std_a: float | Iterable[float] | None
    std_b: float | Iterable[float] | None
    stretch_a: bool | None
    stretch_b: bool | None
    threads_a: int | None
    threads_b: int | None
    threshold_a: float | str | None
    threshold_b: float | str | None
    values_a: Literal["real", "quantized", "unshifted"] | None
    values_b: Literal["real", "quantized", "unshifted"] | None


class _RunBenchCheck(TypedDict, total=False):
    tag: str | None


class _RunCheck(TypedDict, total=False):
    cases_csv: Path | None
    save_failures: Path | None
    verbose: bool | None


class _RunCompare(TypedDict, total=False):
    confidence: float | str | None
    max_class_drop: float | str | None
    max_score_error: float | None
    max_skipped: float | str | None
    min_accuracy: float | str | None
    min_auc: float | str | None
    min_balanced_accuracy: float | str | None
    min_precision: float | str | Iterable[float | str] | Pairs | None
    min_recall: float | str | Iterable[float | str] | Pairs | None
    min_top_k: str | Iterable[str] | Pairs | None


class _RunCompareCheck(TypedDict, total=False):
    no_pictures: bool | None


class _RunCompareRecoverDiagnose(TypedDict, total=False):
    all_scores: bool | None
    at_false_alarm_rate: float | str | Iterable[float | str] | None
    at_recall: float | str | Iterable[float | str] | None
    cases: int | str | Iterable[int | str] | None
    class_names: ClassNames | None
    class_order: int | Iterable[int] | None
    iterations: int | None
    jobs: int | None
    label_offset: int | None
    multi_label: bool | None
    present_classes_only: bool | None
    sample: int | None
    score_kind: Literal["probabilities", "logits"] | None
    shard: str | None
    skip_unreadable: bool | None
    threshold: float | str | None


class _RunCompareVerifyBenchInspect(TypedDict, total=False):
    board: str | None


class _RunCompareVerifyBenchInspectCheck(TypedDict, total=False):
    board_binary: Path | Iterable[Path] | None
    board_cache: str | None
    board_retries: int | None
    board_timeout: int | None
    board_wait: int | None


class _RunCompareVerifyRecoverBenchInspectCheck(TypedDict, total=False):
    html: Path | None


class _RunCompareVerifyRecoverDiagnose(TypedDict, total=False):
    threads: int | None


class _RunCompareVerifyRecoverDiagnoseBench(TypedDict, total=False):
    alpha: Literal["drop", "mask", "white", "black"] | None
    axes: int | Iterable[int] | None
    bgr: bool | None
    bit_depth: int | None
    clip: Literal["start", "centre"] | None
    crop: float | str | None
    crop_mode: Literal["shorter", "shorter-floor", "squash", "squash-floor"] | None
    data_dir: Path | None
    exclude_list: Path | None
    frame_size: str | None
    header: bool | None
    ignore_exif: bool | None
    label_column: str | None
    labels_are: Literal["indices", "names"] | None
    layout: Literal["nhwc", "nchw"] | None
    letterbox: int | None
    mean: float | Iterable[float] | None
    normalize: Literal["none", "unit", "signed", "imagenet", "per-case", "pcm"] | None
    orient: Literal["transpose", "flip-left-right", "flip-top-bottom", "rotate-90", "rotate-180", "rotate-270", "transverse"] | None
    range: str | None
    raw_type: Literal["pixels", "uint8", "int8", "uint16", "int16", "int32", "int64", "float16", "float32", "float64", "rgb565-le", "rgb565-be", "nv12", "nv21", "yuyv"] | None
    resampler: Literal["pillow-bilinear", "pillow-bicubic", "opencv-linear", "opencv-area", "tf-bilinear", "nearest", "armnn"] | None
    rgb: bool | None
    sample_rate: int | None
    split: str | None
    std: float | Iterable[float] | None
    stretch: bool | None
    values: Literal["real", "quantized", "unshifted"] | None
    yuv_range: Literal["limited", "full"] | None


class _RunCompareVerifyRecoverDiagnoseBenchInspect(TypedDict, total=False):
    bf16_turbo_mode: bool | None
    compile: str | None
    compile_timeout: float | None
    compute: int | str | Iterable[int | str] | None
    compute_option: str | Iterable[str] | Pairs | None
    compute_timeout: float | None
    dynamic_backends_path: Path | None
    env: str | Iterable[str] | Pairs | None
    fp16_turbo_mode: bool | None
    input_name: str | None
    input_shape: int | str | Iterable[int | str] | None
    model_config: Path | None
    output_name: str | None
    python: Path | None
    recompile: bool | None
    runtime_library: Path | None


class _RunCompareVerifyRecoverDiagnoseBenchInspectCheck(TypedDict, total=False):
    json: Path | None


class RunKeywords(_RunBenchCheck, _RunCheck, _RunCompare, _RunCompareCheck, _RunCompareRecoverDiagnose, _RunCompareVerifyBenchInspect, _RunCompareVerifyBenchInspectCheck, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnose, _RunCompareVerifyRecoverDiagnoseBench, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    baseline: Path | None
    event_based_profiling: bool | None
    inference_times_file: Path | None
    max_soak_leak_kb: float | None
    max_soak_slowdown: float | str | None
    real_inputs: bool | None
    require_correct: bool | None
    resume: bool | None
    save_inputs: Path | None
    save_outputs: Path | None
    soak: str | None
    soak_tolerance: float | None
    validation_file_in: Path | None
    validation_file_out: Path | None
    visualize_optimized_model: bool | None


class CompareKeywords(_CompareRecover, _RunCompare, _RunCompareCheck, _RunCompareRecoverDiagnose, _RunCompareVerifyBenchInspect, _RunCompareVerifyBenchInspectCheck, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnose, _RunCompareVerifyRecoverDiagnoseBench, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    board_a: str | None
    board_b: str | None
    exact: bool | None
    layers: bool | None
    max_slowdown: float | str | None
    min_agreement: float | str | None
    min_relative_accuracy: float | str | None


class VerifyKeywords(_RunCompareVerifyBenchInspect, _RunCompareVerifyBenchInspectCheck, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnose, _RunCompareVerifyRecoverDiagnoseBench, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    allow_float16: bool | None
    judge_all: bool | None
    max_steps: int | None
    max_unjudged: int | None
    operators: int | str | Iterable[int | str] | None
    repro: Path | None
    require_rounding: bool | None
    seed: int | None


class RecoverKeywords(_CompareRecover, _RunCompareRecoverDiagnose, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnose, _RunCompareVerifyRecoverDiagnoseBench, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    allow: Literal["ranges", "16-bit", "float"] | Iterable[Literal["ranges", "16-bit", "float"]] | None
    output: Path | None
    recipe: Path | None


class DiagnoseKeywords(_RunCompareRecoverDiagnose, _RunCompareVerifyRecoverDiagnose, _RunCompareVerifyRecoverDiagnoseBench, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    app_inputs: Path | None


class BenchKeywords(_BenchInspect, _RunBenchCheck, _RunCompareVerifyBenchInspect, _RunCompareVerifyBenchInspectCheck, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnoseBench, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    batch: int | Iterable[int] | None
    csv: Path | None
    max_latency_ms: float | None
    max_memory_mb: float | None
    max_p99_ms: float | None
    number: int | None
    profile: bool | None
    repeat: int | None
    taskset: int | str | Iterable[int | str] | None
    threads: int | Iterable[int] | None
    time_limit: float | None
    timeout: float | None
    warm_up: int | None


class InspectKeywords(_BenchInspect, _RunCompareVerifyBenchInspect, _RunCompareVerifyBenchInspectCheck, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnoseBenchInspect, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    pass


class CheckKeywords(_RunBenchCheck, _RunCheck, _RunCompareCheck, _RunCompareVerifyBenchInspectCheck, _RunCompareVerifyRecoverBenchInspectCheck, _RunCompareVerifyRecoverDiagnoseBenchInspectCheck, total=False):
    accept: bool | None
    accept_worse: bool | None
    junit: Path | None
    list: bool | None
    markdown: Path | None
    only: str | Iterable[str] | None
    select: str | Iterable[str] | None
    target: str | Iterable[str] | None


COMMANDS = {
    "run": RunKeywords,
    "compare": CompareKeywords,
    "verify": VerifyKeywords,
    "recover": RecoverKeywords,
    "diagnose": DiagnoseKeywords,
    "bench": BenchKeywords,
    "inspect": InspectKeywords,
    "check": CheckKeywords,
}
SWITCHES = {"accept", "accept_worse", "all_scores", "all_scores_a", "all_scores_b", "allow_float16", "bf16_turbo_mode", "bf16_turbo_mode_a", "bf16_turbo_mode_b", "bgr", "bgr_a", "bgr_b", "event_based_profiling", "exact", "fp16_turbo_mode", "fp16_turbo_mode_a", "fp16_turbo_mode_b", "ignore_exif", "judge_all", "layers", "list", "multi_label", "multi_label_a", "multi_label_b", "no_pictures", "present_classes_only", "present_classes_only_a", "present_classes_only_b", "profile", "real_inputs", "recompile", "recompile_a", "recompile_b", "require_correct", "require_rounding", "resume", "rgb", "rgb_a", "rgb_b", "skip_unreadable", "stretch", "stretch_a", "stretch_b", "verbose", "visualize_optimized_model"}
YES_OR_NO = {"header"}
REPEATED = {"allow", "at_false_alarm_rate", "at_false_alarm_rate_a", "at_false_alarm_rate_b", "at_recall", "at_recall_a", "at_recall_b", "axes", "axes_a", "axes_b", "batch", "board_binary", "class_order", "class_order_a", "class_order_b", "compute", "compute_a", "compute_b", "compute_option", "compute_option_a", "compute_option_b", "env", "env_a", "env_b", "mean", "mean_a", "mean_b", "min_precision", "min_recall", "min_top_k", "only", "operators", "select", "std", "std_a", "std_b", "target", "taskset", "threads"}
