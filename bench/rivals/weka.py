"""Weka 3.6, as Debian packs it. Java times each call itself, so starting and loading are not counted."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np

from bench.harness import Timed, Unavailable


def information_gains(X: np.ndarray, y: np.ndarray) -> Timed:
    """The gains of `InfoGainAttributeEval`, in bits. `y` holds class codes from 0."""
    jar = os.environ.get("WEKA_JAR", "/usr/share/java/weka.jar")
    if not (shutil.which("java") and Path(jar).is_file()):
        raise Unavailable("no java on PATH, or no weka.jar in /usr/share/java or $WEKA_JAR")
    with tempfile.NamedTemporaryFile() as file:
        file.writelines(values.astype(">f8") for values in (y, *X.T))
        file.flush()
        program = Path(__file__).with_name("WekaGains.java")
        command = ["java", "-Xmx4g", "-cp", jar, program, file.name, *map(str, (*X.shape, y.max() + 1))]
        answer = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    seconds, *gains = map(float, answer.split())
    return Timed(np.array(gains), seconds)
