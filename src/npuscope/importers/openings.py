"""How the lines of the tools that we read begin. What stands before one is a prefix, or the end of another line."""

import re

_OPENINGS = (
    # Any tool or shell
    r"(?:INFO|WARN|WARNING|ERROR|VERBOSE)(?::| -) ",
    r"Aborted|Killed|Terminated|Segmentation fault",
    # TFLite Micro
    r"(?<![A-Z_])(?:[A-Z][A-Z0-9_]+|Signal[A-Z]\w+|NeutronGraph|ethos-u) (?:took|: cycle_cnt) ",
    r"Ticks per second: |Total ticks: ",
    r'"?(?:Event"?[,;\t]|Unique Tag|total number of ticks)',
    r'(?<![\d,;.+])\d{1,6}([,;\t]) ?"?[^\W\d][^,;\t]{0,60}\1 ?"?\d',
    r"(?<![A-Z_])[A-Z][A-Z0-9_]+, \d",
    r"\[RecordingMicroAllocator\]|\[\[ Table \]\]|(?:Total|(?:Non)?Persistent) \|",
    # NXP's examples
    r"Model: |Model Size: |Core/NPU |TensorArena |Inference time: |Counter \|",
    # benchmark_model and label_image
    r"STARTING!|Graph: \[|Loaded model |resolved reporter|average time: |Running benchmark |Inference timings ",
    r"Unconsumed cmdline|The input model file|Initialized session|Number of nodes executed",
    # The drivers
    r"(?:\[ *\d+\] )?(?:(?:TOTAL|AXI|AXI_SRAM|DDR)_(?:READ|WRITE)_BANDWIDTH|(?:VPC_)?GPU[A-Z]*CYCLES:)",
    r"layer[ _]id: |uid: |abs_op_id: |op_abs_id: |execution time: |VPC_ELAPSETIME|#productname",
    r"Ethos_u PMUs|Ethos-u cycle",
    # The Neutron compiler
    r"Converting model |Statistics for |Overall statistics |Number (?:Bytes )?of |Cycles of |Predicted Latency",
    r"Operator conversion |(?:Cycle|Latency) estimation|Total (?:data|weights|size) |Scratch +=|Conversion time",
    r"(?:Input|Output|Target) += |\| +\d+ +\| +\d+ +\| +\d+ +\|",
)
OPENING = re.compile("|".join(_OPENINGS))
