"""Branches, loops, sequences and a model's own functions, as exporters write them."""

from collections.abc import Iterator

from scripts.check_onnx.cases import Case, Values, parsed

SIGNATURE = "(float[2, 4] x) => (float[?, ?] y)"
FUNCTION = '<domain: "local", opset_import: ["": 21, "local": 1]>'
GRAPHS = {
    "If": [
        """<int64 two = {2}> { s = Shape<end = 1>(x)  c = Equal(s, two)
            y = If(c) <then_branch = a () => (float[?, ?] r) { r = Celu<alpha = 2.0>(x) },
                       else_branch = b () => (float[?, ?] r) { r = Transpose(x) }> }""",
        """<float zero = {0}> { s = ReduceSum<keepdims = 0>(x)  c = Greater(s, zero)
            y = If(c) <then_branch = a () => (float[?, ?] r) <float k = {3}> { r = Mul(x, k) },
                       else_branch = b () => (float[?, ?] r) { r = Softplus(x) }> }""",
    ],
    "Loop": [
        """<int64 n = {2}, bool go = {1}, float[4] start = {1, 2, 3, 4}> {
            last, rows = Loop(n, go, start) <body = b (int64 i, bool c, float[4] h)
                => (bool d, float[4] next, float[4] out) {
                d = Identity(c)  row = Gather(x, i)  sum = Add(row, h)  next = Tanh(sum)  out = Neg(next) }>
            y = Add(rows, last) }""",
        """<int64 end = {2}, bool go = {1}> {
            y = Loop("", go, x) <body = b (int64 i, bool c, float[2, 4] h) => (bool d, float[2, 4] next) {
                d = Less(i, end)  next = Add(h, x) }> }""",
    ],
    "Scan": [
        f"""<float[{size}] start = {{{", ".join("1" * size)}}}> {{
            last, y = Scan(start, x) <num_scan_inputs = 1, {settings}
                body = b (float[{size}] h, float[{size}] row) => (float[{size}] next, float[{size}] out) {{
                next = Add(h, row)  out = {operator}(next) }}> }}"""
        for size, settings, operator in [
            (4, "", "Neg"),
            (4, "", "Celu<alpha = 2.0>"),
            (4, "scan_input_directions = [1],", "Neg"),
            (4, "scan_output_directions = [1],", "Neg"),
            (4, "scan_output_axes = [-1],", "Neg"),
            (2, "scan_input_axes = [1],", "Neg"),
        ]
    ],
    "SplitToSequence": [
        """<int64 size = {3}, int64 at = {-1}> {
            parts = SplitToSequence<axis = 1>(x, size)  y = SequenceAt(parts, at) }""",
        """<int64[2] sizes = {1, 3}, int64 at = {1}> {
            parts = SplitToSequence<axis = -1>(x, sizes)  y = SequenceAt(parts, at) }""",
        """{ parts = SplitToSequence<keepdims = 0>(x)
            y = ConcatFromSequence<axis = -1, new_axis = 1>(parts) }""",
    ],
    "SequenceInsert": [
        """<int64 at = {0}> { none = SequenceEmpty()  one = SequenceInsert(none, x)  n = Neg(x)
            two = SequenceInsert(one, n, at)  y = ConcatFromSequence<axis = 0>(two) }""",
        """{ n = Neg(x)  three = SequenceConstruct(x, n, x)  two = SequenceErase(three)
            l = SequenceLength(two)
            f = Cast<to = 1>(l)  j = ConcatFromSequence<axis = 1>(two)  y = Mul(j, f) }""",
    ],
    "function": [
        f"""{{ a = local.Outer<slope = 0.5>(x)  b = local.Leak(a)  y = local.Leak<alpha = 2.0>(b) }}
        {FUNCTION} Outer <slope> (x) => (y) {{ a = Neg(x)  y = local.Leak<alpha: float = @slope>(a) }}
        {FUNCTION} Leak <alpha: float = 0.3> (x) => (y) {{ y = LeakyRelu<alpha: float = @alpha>(x) }}""",
        f"""<float top = {{0.5}}> {{ a = local.Cap(x)  y = local.Cap(a, top) }}
        {FUNCTION} Cap (x, top) => (y) {{ c = Constant<value = bool {{1}}>()
            y = If(c) <then_branch = a () => (float[?, ?] r) {{ r = Clip(x, "", top) }},
                       else_branch = b () => (float[?, ?] r) {{ r = Neg(x) }}> }}""",
    ],
}


def cases() -> Iterator[Case]:
    x = Values("control").normal(2, 4)
    for operator, graphs in GRAPHS.items():
        for number, graph in enumerate(graphs):
            for data in x, -x:
                yield from parsed(operator, f"{operator}_{number} {SIGNATURE} {graph}", data)
