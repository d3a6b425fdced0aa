"""The page's files. Every host hands out the same ones."""

from importlib import resources

# Joined into one module, because a notebook widget cannot import others.
SCRIPTS = (
    "dom",
    "charts",
    "pictures",
    "network",
    "follow",
    "surface",
    "controls",
    "address",
    "playground",
    "widget",
)


def read(name: str) -> str:
    return (resources.files("minigrad.playground") / "page" / name).read_text("utf-8")


def module() -> str:
    return "\n".join(read(f"{name}.js") for name in SCRIPTS)


def site(host: str) -> dict[str, str]:
    """Return the files of a web page by name. `host` is the script that carries its requests."""
    own = {name: read(name) for name in ("index.html", "playground.css")}
    return own | {"playground.js": module(), "host.js": read(f"hosts/{host}.js")}
