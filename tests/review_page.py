"""Helpers that start `fsdialog review` and control its page in headless Chromium."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager

CHROMIUM_FLAGS = (
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--window-size=1360,960",
)


@contextmanager
def run_server(*arguments):
    """Start `fsdialog review` with `arguments`, and yield the process with a `url` attribute."""
    command = [sys.executable, "-m", "fsdialog", "review", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            process.url = process.stdout.readline().strip()
            assert process.url, f"{command} printed no URL on stdout"
            yield process
        finally:
            process.terminate()


def find_missing_programs():
    return [name for name in ("chromium", "chromedriver") if not shutil.which(name)]


@contextmanager
def open_chromium(profile):
    """Yield a Selenium driver. `profile` is an empty directory."""
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*CHROMIUM_FLAGS, f"--user-data-dir={profile}", *["--no-sandbox"] * is_root):
        options.add_argument(flag)
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


class Page:
    def __init__(self, driver, url):
        self.driver = driver
        driver.get(url)
        self.wait_until_idle()

    def wait_until(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, 60, 0.05).until(lambda _: condition())

    def wait_until_idle(self):
        self.wait_until(
            lambda: self.driver.execute_script("return document.body.ariaBusy == 'false'")
        )

    def press_keys(self, *keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(*keys).perform()
        self.wait_until_idle()

    def get_texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.driver.execute_script(script, selector)

    def get_text(self, selector):
        return "".join(self.get_texts(selector))

    def wait_for_model(self):
        self.wait_until(lambda: "Learning" not in self.get_text("#retrain"))
