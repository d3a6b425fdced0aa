"""The cases of steps 10 to 13: from operators to a GPT."""

from collections.abc import Iterator

from minigrad.course.content import judges
from minigrad.course.content.cases import MEASURED, Draw, Shape, part
from minigrad.course.content.part_one import BROADCASTING_SHAPES, TRIES, WHOLE_ENGINE

ANY_EPS = 1e-3  # a tolerance that lets the norm have another small eps than ours


@part(
    10,
    "operators.gradient_error",
    "slopes wants a function from an array to a number. So wrap the array in a Node, and unwrap "
    "the result.",
    tolerance=1e-2,
)
def _gradient_error(draw: Draw) -> Iterator[str]:
    for rule in ("g * x", "g * 3 * x", "g * 2 * x"):
        start = f'square = Op("square", np.square, [lambda g, out, x: {rule}])\n'
        for x in (draw.array(3), draw.array(2, 2)):
            yield f"{start}x = {x}\ngradient_error(lambda x: total(square(x)), x)"


@part(10, "operators.own_op", "Try exp, sin or a sigmoid. Its rule is g times its derivative.")
def _own_op(draw: Draw) -> Iterator[str]:
    for shape in [(), (2,), (2, 3)]:
        yield (  # x is positive, so that a log or a root will do
            "def f(x, y):\n    return total(multiply(y, own_op(x)))\n\n"
            f"x = Node({draw.array(*shape, scale=0.11)})\ny = Node({draw.numbers(1)[0]})\n"
            f"found = backpropagate(f(x, y))\nfound[x], found[y]  {MEASURED}"
        )
    yield "own_op in (tanh, relu, total, mean)"


@part(10, "operators.power", "Make the Op inside the function, where its lambdas can see n.")
def _power(draw: Draw) -> Iterator[str]:
    for n in (3, -0.5, 1):
        start = f"x = Node({draw.array(2)})\ng = {draw.array(2)}\n"
        yield f"{start}power(x, {n}).value"
        yield f"{start}backpropagate(total(multiply(power(x, {n}), g)))[x]"
    yield "x = Node([0.0, -3.0])\nbackpropagate(total(power(x, 2)))[x]"


def _operators(draw: Draw, *expressions: str) -> Iterator[str]:
    for expression in expressions:
        start = "import operators\n"
        start += "".join(
            f"{name} = Node({draw.array(2, 2)})\n" for name in "xy" if name in expression
        )
        yield f"{start}({expression}).value"
        yield f"{start}backpropagate(total({expression}))[x]"


@part(10, "operators.BasicOperators", "Each method is one line, which returns a call of an op.")
def _basic_operators(draw: Draw) -> Iterator[str]:
    plain = draw.array(2, 2)
    yield from _operators(draw, "x + y", "x + 3", "3 + x", "x * y", "x * 3", "3 * x", "x**3")
    yield from _operators(draw, "x @ y", f"x @ {plain}", f"{plain} @ x")


@part(
    10,
    "operators.DerivedOperators",
    "Use the operators that you have: a - b is a + -b, and a / b is a * b**-1.",
)
def _derived_operators(draw: Draw) -> Iterator[str]:
    yield from _operators(draw, "-x", "x - 3", "y - x", "3 - x", "x / 3", "y / x", "3 / x")
    yield from _operators(draw, f"x - {draw.array(2)}", "x / np.array([2, 4])")


@part(10, "operators.operator_graphs", WHOLE_ENGINE)
def _operator_graphs(draw: Draw) -> Iterator[str]:
    forms = ["{} + {}", "{} * {}", "{} - {}", "{} / (1 + {}**2)", "1 - 2 * {}", "tanh(-{})"]
    yield from (f"import operators\n{case}" for case in draw.graphs(forms, BROADCASTING_SHAPES))


def _tokens(draw: Draw, vocabulary: int, *shape: int) -> str:
    return f"np.array({draw.rng.integers(vocabulary, size=shape).tolist()})"


@part(11, "tokens.embed", "The rule starts from zeros of the table's shape, and adds g's rows in.")
def _embed(draw: Draw) -> Iterator[str]:
    for tokens, shape in [([2, 0], (2,)), ([1, 2, 1], (3,)), ([[0, 2], [2, 2]], (2, 2))]:
        start = f"table = Node({draw.array(4, 2)})\ntokens = np.array({tokens})\n"
        yield f"{start}embed(table, tokens).value"
        start += f"g = {draw.array(*shape, 2)}\n"
        yield f"{start}backpropagate(total(multiply(embed(table, tokens), g)))[table]"
    yield f"table = {draw.array(3, 2)}  # a plain array\nembed(table, np.array([2])).value"


@part(11, "tokens.next_token_pairs", "Slice along axis 1: all but the last, and all but the first.")
def _next_token_pairs(draw: Draw) -> Iterator[str]:
    for rows in (2, 3):
        sequences = draw.rng.permutation(12)[: rows * 4].reshape(rows, 4).tolist()
        yield f"sequences = np.array({sequences})\nnext_token_pairs(sequences)"


@part(11, "tokens.as_rows", "Every element only moved. Move its gradient back, with a reshape.")
def _as_rows(draw: Draw) -> Iterator[str]:
    yield draw.rule("as_rows", 0, draw.array(2, 3), x=draw.array(1, 2, 3))
    yield draw.rule("as_rows", 0, draw.array(6, 2), x=draw.array(2, 3, 2))


@part(
    11,
    "tokens.next_token_loss",
    "np.eye(n)[numbers] has a one-hot row for each number. n is the length of the scores' last "
    "axis.",
)
def _next_token_loss(draw: Draw) -> Iterator[str]:
    for targets in ([[0, 1]], [[0, 3, 1], [2, 2, 0]]):
        scores = draw.array(len(targets), len(targets[0]), 4, scale=0.1)
        start = f"scores = Node({scores})\ntargets = np.array({targets})\n"
        yield f"{start}next_token_loss(scores, targets).value"
        yield f"{start}backpropagate(next_token_loss(scores, targets))[scores]"


@part(11, "tokens.token_graphs", WHOLE_ENGINE)
def _token_graphs(draw: Draw) -> Iterator[str]:
    loss = "next_token_loss(embed({}, np.array([[0, 2], [2, 2]])), np.array([[1, 0], [2, 1]]))"
    forms = ["embed({}, np.array([1, 1, 0]))", f"multiply({{}}, {loss})", "matmul({}, {})"]
    yield from draw.graphs(forms, [(3, 3)])


@part(12, "attention.transpose", "Every element only moved. Swap the same two axes back.")
def _transpose(draw: Draw) -> Iterator[str]:
    yield draw.rule("transpose", 0, draw.array(3, 2), x=draw.array(2, 3))
    yield draw.rule("transpose", 0, draw.array(2, 2, 2), x=draw.array(2, 2, 2))


@part(12, "attention.bmm", "These are your matmul's rules, with .mT in the place of .T.")
def _bmm(draw: Draw) -> Iterator[str]:
    for batch, n, k, m in [((), 2, 2, 2), ((2,), 2, 2, 2), ((2,), 1, 3, 2)]:
        g = draw.array(*batch, n, m)
        a = draw.array(*batch, n, k)
        b = draw.array(*batch, k, m)
        yield from (draw.rule("bmm", i, g, a=a, b=b) for i in (0, 1))
    yield draw.gradients("return total(tanh(bmm(x, y)))", (2, 2, 3), (3, 2))


@part(12, "attention.softmax_rule", "First the weighted mean of g, for each row: sum of g * out.")
def _softmax_rule(draw: Draw) -> Iterator[str]:
    for shape in [(1, 2), (2, 2), (2, 2, 2)]:
        start = f"g = {draw.array(*shape)}\nz = {draw.array(*shape, scale=0.3)}\n"
        yield f"{start}out = softmax_forward(z)\nsoftmax_rule(g, out, z)"


@part(12, "attention.causal_mask", "np.triu(table, 1) keeps what is above a table's diagonal.")
def _causal_mask(draw: Draw) -> Iterator[str]:
    words = "# exp gives 1 where a position may look, and 0 where it may not"
    yield from (f"np.exp(causal_mask({length}))  {words}" for length in (3, 1, 4))
    yield "np.exp(causal_mask(2) + np.array([[0, 500], [0, 0]]))  # even a high score is hidden"


def _random(draw: Draw, **shapes: Shape) -> str:
    """Write the lines that draw arrays too large to write out. Each becomes a Node."""
    lines = [f"{name} = Node(rng.normal(size={shape}) * 0.7)\n" for name, shape in shapes.items()]
    return f"rng = {draw.generator()}\n{''.join(lines)}"


def _value_and_gradients(start: str, call: str, *names: str) -> Iterator[str]:
    yield f"{start}{call}.value"
    yield from (f"{start}backpropagate(total(tanh({call})))[{name}]" for name in names)


@part(
    12,
    "attention.attention",
    "Follow the lesson's four lines. A Node's shape is node.value.shape: (batch, length, width).",
)
def _attention(draw: Draw) -> Iterator[str]:
    for x, w in [((1, 2, 3), (3, 3)), ((2, 3, 2), (2, 2))]:
        start = _random(draw, x=x, wq=w, wk=w, wv=w)
        yield from _value_and_gradients(start, "attention(x, wq, wk, wv)", "x", "wq", "wk", "wv")
    start = _random(draw, x=(1, 2, 2)) + "w = np.eye(2)  # a plain array\n"
    yield f"{start}attention(x, w, w, w).value"


@part(12, "attention.row_mean", "It is mean's rule, but N counts only the last axis.")
def _row_mean(draw: Draw) -> Iterator[str]:
    yield draw.rule("row_mean", 0, draw.array(2, 1), x=draw.array(2, 3))
    yield draw.rule("row_mean", 0, draw.array(1, 2, 1), x=draw.array(1, 2, 4))


@part(12, "attention.norm", "A root is ** 0.5. Use row_mean, and no NumPy.", tolerance=ANY_EPS)
def _norm(draw: Draw) -> Iterator[str]:
    for shape in [(1, 2), (2, 2, 3)]:
        yield from _value_and_gradients(f"x = Node({draw.array(*shape)})\n", "norm(x)", "x")
    yield "norm(Node([[0.0, 0.0]])).value"


@part(12, "attention.block", "Each half is x = x + something(norm(x)).", tolerance=ANY_EPS)
def _block(draw: Draw) -> Iterator[str]:
    for batch in (1, 2):
        square = dict.fromkeys(["wq", "wk", "wv"], (6, 6))
        start = _random(draw, x=(batch, 2, 6), **square, w1=(6, 8), w2=(8, 6))
        yield f"{start}block(x, wq, wk, wv, w1, w2).value"
    weights = "y, y * 2, -y, y, y"
    yield draw.gradients(f"return total(tanh(block(x, {weights}) / 3))", (2, 2, 3), (3, 3))


@part(12, "attention.attention_graphs", WHOLE_ENGINE)
def _attention_graphs(draw: Draw) -> Iterator[str]:
    forms = [
        "{} @ transpose({})",
        "row_softmax({})",
        "{} * row_mean({})",
        "{} + {}",
        "norm({} + 3)",
    ]
    graphs = draw.graphs(forms, [(2, 2, 2), (2, 2)])
    yield from (f"import attention\n{case}" for case in graphs)


@part(
    13,
    "gpt.make_gpt",
    "List the eight shapes, and draw an array for each.",
    judge=judges.starting_gpt,
)
def _make_gpt(draw: Draw) -> Iterator[str]:
    for sizes in ("10, 9, 16", "30, 20, 8"):
        call = "make_gpt(vocabulary, context, width, np.random.default_rng(0))"
        yield f"vocabulary, context, width = {sizes}\n{call}"


def _small_gpt(seed: int) -> str:
    """Write weights for a vocabulary of 5, a context of 4 and a width of 8."""
    shapes = "[(5, 8), (4, 8), (8, 8), (8, 8), (8, 8), (8, 32), (32, 8), (8, 5)]"
    return (
        f"rng = np.random.default_rng({seed})\nshapes = {shapes}\n"
        "weights = [rng.normal(size=shape) * 0.7 for shape in shapes]\n"
    )


@part(
    13,
    "gpt.gpt",
    "The positions are np.arange(length), and embed looks them up too.",
    tolerance=ANY_EPS,
)
def _gpt(draw: Draw) -> Iterator[str]:
    for shape in [(1, 4), (2, 3)]:
        start = _small_gpt(int(draw.rng.integers(1000))) + f"tokens = {_tokens(draw, 5, *shape)}\n"
        yield f"{start}gpt(tokens, weights).value"
    gradients = "compute_gradient(lambda w: total(gpt(tokens, w)), weights)"
    yield f"{start}[np.abs(g).sum() for g in {gradients}]"


@part(
    13,
    "gpt.choose",
    "rng.choice(len(p), p=p) draws one number, with the probabilities p.",
    tolerance=0.1,  # the shares of 3,000 draws differ by chance
)
def _choose(draw: Draw) -> Iterator[str]:
    yield f"scores = {draw.array(2, 4)}\nnp.asarray(choose(scores))"
    start = "scores = np.log([[6.0, 3.0, 1.0]] * 3000)\nrng = np.random.default_rng(0)\n"
    yield f"{start}np.bincount(choose(scores, rng), minlength=3) / 3000  # each token's share"
    yield "scores = np.eye(3)[[2, 0]] * 1000\nnp.asarray(choose(scores, np.random.default_rng(0)))"
    same = "choose(np.zeros((50, 3)), np.random.default_rng(0))"
    yield f"first = {same}\nagain = {same}\nnp.array_equal(first, again)  # only rng may be used"


@part(
    13,
    "gpt.generate",
    "Each turn runs gpt, chooses from the last position's scores, and adds a column to the tokens.",
)
def _generate(draw: Draw) -> Iterator[str]:
    # With these fixed weights, no two scores are so close that rounding could decide.
    start = _small_gpt(11) + "tokens = np.array([[0, 1], [4, 2], [3, 3], [2, 0], [1, 4]])\n"
    yield from (f"{start}generate(tokens, weights, {count})" for count in (1, 2, 6))
    texts = "[generate(tokens, weights, 9, np.random.default_rng(seed)) for seed in (1, 2)]"
    yield f"{start}first, second = {texts}\nnp.array_equal(first, second)"


@part(
    13,
    "gpt.train_gpt",
    "It is step 8's loop. Split each batch with next_token_pairs, and give gpt the Nodes.",
    judge=judges.sorting,
    seconds=25,
    trains=True,
)
def _train_gpt(draw: Draw) -> Iterator[str]:
    for seed in TRIES:
        yield (
            f"rng = np.random.default_rng({seed})\n"
            "weights = make_gpt(10, 9, 16, rng)\n"
            "train_gpt(weights, [course.sorting_rows(rng) for _ in range(600)])\n"
            "rows = course.sorting_rows(rng, 500)\n"
            "np.mean((generate(rows[:, :5], weights, 5) == rows).all(axis=1))"
        )
