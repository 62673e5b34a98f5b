import subprocess
import sys

# The libraries are imported first, since what they change is their own business.
SCRIPT = """
import ast, gc, importlib.util, logging, os, pathlib, signal, sys, threading, warnings
import cv2, PIL.Image, starlette.formparsers

root = pathlib.Path(importlib.util.find_spec("veinray").origin).parent
files = [file for file in root.rglob("*.py") if file.stem != "__main__"]
for file in files:
    for node in ast.parse(file.read_text()).body:
        if isinstance(node, ast.Import | ast.ImportFrom) and "veinray" not in ast.unparse(node):
            exec(ast.unparse(node), {})

def settings():
    return {
        "environment": dict(os.environ),
        "collector": (gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGPIPE)],
        "streams": (sys.stdout, sys.stderr, sys.excepthook),
        "logging": (logging.root.level, list(logging.root.handlers)),
        "threads": (threading.active_count(), cv2.getNumThreads()),
        "Pillow": PIL.Image.MAX_IMAGE_PIXELS,
        "Starlette": starlette.formparsers.MultiPartParser.spool_max_size,
    }

before = settings()
for file in files:
    importlib.import_module(".".join(file.relative_to(root.parent).with_suffix("").parts).removesuffix(".__init__"))
assert "veinray.service.app" in sys.modules
print([name for name, value in settings().items() if value != before[name]])
"""


def test_importing_veinray_changes_nothing_in_its_host():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert result.stdout == "[]\n", result.stderr
