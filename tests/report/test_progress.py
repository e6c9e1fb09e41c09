import io
import sys
import time

from jdiff.report import progress as module


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_quick_work_shows_nothing(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(module, "_QUIET_SECONDS", 600)
    with module.progress("Working", 4) as update:
        update(1)
    assert screen.getvalue() == ""


def test_long_work_shows_a_bar_and_clears_it(monkeypatch):
    monkeypatch.setattr(sys, "stderr", screen := Terminal())
    monkeypatch.setattr(module, "_QUIET_SECONDS", 0)
    with module.progress("[red]Working") as update:
        update(1, 4)
        for _ in range(3000):
            if "25%" in screen.getvalue():
                break
            time.sleep(0.01)
    assert "[red]Working" in screen.getvalue()
    assert "25%" in screen.getvalue()
    assert screen.getvalue().endswith(" \r")
