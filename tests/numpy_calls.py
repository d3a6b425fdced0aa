"""Calls of every NumPy function that keeps the graph, as source text in terms of an array `x`."""

import numpy as np

from minigrad.tensors.arrays.dispatch import _TRANSLATIONS, FOR_GRAPHS

SHAPES = [(), (3,), (1, 3), (2, 1, 3)]
AXES = [None, 0, 1, -1, 3, -4, (), (0,), (0, -1), (1, 0), (0, 0), (0, 1, 2)]
ALONG = [f"axis={axis}{rest}" for axis in AXES for rest in ("", ", keepdims=True")]
BY_AXIS = ["", *map(str, AXES), *[f"axis={axis}" for axis in AXES]]
NEW_SHAPES = ["3", "-1", "(3, 1)", "(1, -1)", "(2, 3)", "(4, 2, 2, 3)", "()", "shape=(3, -1)"]
CALLS = {
    **dict.fromkeys(["sum", "mean", "prod", "max", "min", "amax", "amin"], (*BY_AXIS, *ALONG)),
    "add.reduce": ["", *ALONG],
    **dict.fromkeys(["var", "std"], (*ALONG, "ddof=1", "correction=1", "ddof=1, correction=1")),
    "linalg.norm": [
        f"{p}, {rest}" for p in (None, 0, 1, 2, 3, -1, "np.inf", "'fro'") for rest in ("", *ALONG)
    ],
    **dict.fromkeys(["cumsum", "flip", "squeeze", "expand_dims"], BY_AXIS),
    "transpose": ["", "(1, 0)", "(0,)", "(2, 0, 1)", "(0, 0)", "axes=(-1, 0, 1)", "()"],
    "swapaxes": ["0, 0", "0, -1", "1, 2", "0, 5"],
    "reshape": [*NEW_SHAPES, "(3, -1), order='F'", "(3, -1), 'F'"],
    "broadcast_to": NEW_SHAPES,
    "ravel": ["", "order='F'"],
    "clip": [
        "0, 1",
        "None, 0",
        "0, None",
        "min=0",
        "max=0",
        "min=0, max=1",
        "1, 0",
        "0",
        "x / 2, 1",
    ],
    **dict.fromkeys(["cumprod", "sort", "median", "unstack"], BY_AXIS),
    **dict.fromkeys(["diag", "tril", "triu"], ("", "1", "-1")),
    **dict.fromkeys(["diagonal", "trace"], ("", "1", "-1", "0, -1, 0")),
    **dict.fromkeys(["copy", "fliplr", "flipud", "matrix_transpose", "unique"], ("",)),
    **dict.fromkeys(["atleast_1d", "atleast_2d", "meshgrid"], ("", "2 * x")),
    **dict.fromkeys(["hstack", "vstack", "column_stack"], ("",)),
    **dict.fromkeys(["round", "around"], ("", "1", "decimals=-1")),
    **dict.fromkeys(["repeat", "roll", "take"], ("2", "[1, 0, 2], -1", "1, axis=0")),
    **dict.fromkeys(["split", "array_split"], ("1", "3, -1", "[1, 2], axis=-1")),
    **dict.fromkeys(["hsplit", "vsplit", "tile"], ("1", "(2, 1)")),
    **dict.fromkeys(["inner", "vdot", "outer", "append"], ("x", "[1, 2, 3]", "np.ones(3)")),
    "quantile": ["0.3", "[0, 0.7], axis=-1", "0.5, 0, keepdims=True", "0.5, (0, 1)"],
    "percentile": ["30", "[0, 70], axis=-1"],
    "pad": ["1", "(1, 2), 'edge'", "2, mode='reflect'", "1, constant_values=(4, 5)", "1, 'mean'"],
    "astype": ["np.float64"],
    "moveaxis": ["0, -1"],
    "take_along_axis": ["np.argsort(x), -1"],
    **dict.fromkeys(["ptp", "nansum", "nanmean"], ("", "0", "axis=-1, keepdims=True")),
    **dict.fromkeys(["atleast_3d", "broadcast_arrays"], ("", "np.sum(x)")),
    **dict.fromkeys(["diagflat", "dstack", "real", "imag", "rot90", "sinc"], ("",)),
    **dict.fromkeys(["add.accumulate", "multiply.accumulate"], ("", "-1")),
    **{f"{name}.reduce": ("", *ALONG) for name in ("maximum", "minimum", "multiply", "logaddexp")},
    "average": ["", "-1, [1, 2, 4]", "weights=x * x", "0, keepdims=True"],
    "cross": ["[1, 2, 4]", "x * x"],
    "delete": ["0", "[0, 2], -1"],
    "diff": ["", "2", "0", "axis=0", "prepend=0.5", "1, -1, x, np.sum(x)"],
    "dsplit": ["3"],
    "full_like": ["2", "np.sum(x)"],
    "insert": ["1, 5", "[0, 1], x.sum(), axis=-1"],
    "interp": ["[-1, 0, 3], [2, 1, 4]", "np.sort(x) * 1.3, x * x"],
    "kron": ["x", "[1, 2]", "np.ones((2, 2))", "2"],
    "linspace": ["2, 4", "x * x, 3, endpoint=False"],
    "nan_to_num": ["", "nan=3"],
    "partition": ["1", "0, 0"],
    "polyval": ["0.5", "x", "[[1.5, 2, 3]]"],
    "resize": ["(2, 4)"],
    "rollaxis": ["-1"],
    "tensordot": ["x, 0", "x.T, 1", "x, (-1, -1)", "x, ([0, 2], [0, 2])", "[1, 2, 4], 1", "x"],
    "trapezoid": ["", "x * x", "dx=0.3, axis=0", "[1, 2, 4]"],
    "dot": ["x", "x.T", "2", "np.ones(3)", "np.ones((3, 2))", "np.ones((2, 3, 2))"],
}
CODE = {name: [f"np.{name}(x, {rest})" for rest in calls] for name, calls in CALLS.items()}
CODE |= {
    name: [f"np.{name}([x, 2 * x], {rest})" for rest in BY_AXIS] + [f"np.{name}(x)"]
    for name in ("concatenate", "stack")
}
CODE["hstack"] += ["np.hstack([x, 1, [2.5, 3]])", "np.hstack([[], x])"]
CODE["append"] += ["np.append(x, values=[1, 2])", "np.append([], values=x)"]
CODE["pad"] += ["np.pad(x, 1, 'edge', constant_values=3)"]
CODE["einsum"] = [f"np.einsum('{spec}', x, x)" for spec in ("i,i", "...i,...j->...ij", "ij,kj")]
CODE = {name: calls for name, calls in CODE.items() if name != "unstack" or hasattr(np, name)}
CODE["where"] = ["np.where(x > 0, x, 2)", "np.where(x, 1, x)", "np.where([1, 0, 1], x, -x)"]
for ufunc in filter(lambda f: isinstance(f, np.ufunc), _TRANSLATIONS | FOR_GRAPHS):
    others = ["x", "x, dtype=complex"] if ufunc.nin == 1 else ["x, 2", "-1.5, x", "x, x.T", "x, x"]
    CODE[ufunc.__name__] = [f"np.{ufunc.__name__}({rest})" for rest in others]


CODE["ldexp"] += ["np.ldexp(x, [1, -2, 3])"]
CODE["inner"] += ["np.inner(2.0, x)", "np.inner(x, 2.0)"]
CODE["subtract"] += ["np.subtract.outer(x, [1.5, 2])", "np.subtract.outer(np.ones(2), x)"]
CODE["nan_to_num"] += ["np.nan_to_num(np.log(x), nan=1)"]
CODE["nansum"] += ["np.nansum(np.log(x))", "np.nanmean(np.log(x))"]
CODE["fmax"] += ["np.fmax(np.log(x), x / 9)", "np.fmin(x / 9, np.log(x))"]
CODE["sinc"] += ["np.sinc(x * 0.004)"]
CODE["concatenate"] += ["np.concatenate([[x.sum(), 1], x])"]
CODE["array"] = [
    f"np.array({rest}, like=x)" for rest in ("[[x, -x], [x * x, x]]", "[x.sum(), 1]", "x")
]
CODE["full"] = [f"np.full({rest}, like=x)" for rest in ("3, x.sum()", "(2, 3), x", "3, [x]")]
CODE["block"] = ["np.block([[x, 2 * x], [x * x, x]])"]
CODE["choose"] = ["np.choose([1, 0, 1], [x, x * x])"]
CODE["compress"] = ["np.compress([True, False, True], x, -1)"]
CODE["extract"] = ["np.extract(x > 0, x)"]
CODE["select"] = ["np.select([x > 1, x > 0], [x, x * x], 0.5)"]

# A batch of matrices that are far from singular, and not quite symmetric.
SQUARE = "(4 * np.eye(3) + np.sin(np.atleast_2d(x)[..., None] + x.sum() * np.arange(3)) / 2)"
CODE |= {
    f"linalg.{name}": [f"np.linalg.{name}({SQUARE}, {rest})" for rest in calls]
    for name, calls in {
        **dict.fromkeys(["inv", "det", "slogdet"], ("",)),
        **dict.fromkeys(["eigh", "eigvalsh"], ("", "'U'")),
        "cholesky": ["", "upper=True"],
        "solve": ["x.T", "[1, 2, 4]", "np.ones((2, 1, 3, 2))"],
    }.items()
}
CODE["linalg.det"] += [f"np.linalg.det(np.kron({SQUARE}, np.eye(3)) / 4)"]
