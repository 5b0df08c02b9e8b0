import sys
from pathlib import Path

source = Path("calc.py")
source.write_text(source.read_text().replace("a - b", "a + b"))
print("Done:", sys.stdin.read())
