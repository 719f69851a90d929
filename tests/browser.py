"""Drives the review page in Chromium, as a person at a keyboard does."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

OFFLINE = [
    *("--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"),
    *("--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND"),
]


@contextmanager
def chromium():
    """A headless browser that reaches no network. Skips the test if there is none."""
    program, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not (program and driver):
        pytest.skip("needs chromium and chromedriver on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for argument in ("--headless", "--disable-gpu", "--disable-dev-shm-usage", "--window-size=1366,860", *OFFLINE):
        options.add_argument(argument)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")  # Chromium does not start as root without it
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


class ReviewPage:
    """An open page, whose downloads go to a folder."""

    def __init__(self, browser, file, downloads):
        self.browser, self.downloads = browser, downloads
        browser.execute_cdp_cmd("Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(downloads)})
        self.open(file.as_uri())

    def open(self, address):
        self.browser.get(address)
        self._wait_for_start()

    def reload(self):
        self.browser.refresh()
        self._wait_for_start()

    def _wait_for_start(self):
        WebDriverWait(self.browser, 60, poll_frequency=0.02).until(lambda _: self.text("#tally"))

    def press(self, *keys):
        webdriver.ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def find(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((found) => found.textContent)"
        return self.browser.execute_script(script, selector)

    def text(self, selector):
        [text] = self.texts(selector)
        return text

    def choose(self, name, text):
        Select(self.find(f"[name={name}]")).select_by_visible_text(text)

    @property
    def fact(self):
        """The names of the fact in view."""
        script = "return [...document.querySelectorAll('.claim h2 [title]')].map((part) => part.title)"
        return tuple(self.browser.execute_script(script))

    def save(self):
        file = self.downloads / "decisions.tsv"
        file.unlink(missing_ok=True)
        self.find("#save").click()
        WebDriverWait(self.browser, 60, poll_frequency=0.05).until(lambda _: file.exists() and file.stat().st_size)
        return file

    def errors(self):
        return [entry["message"] for entry in self.browser.get_log("browser")]
