"""What a reviewer does in the console."""

from urllib.parse import urlencode

from tests.web.serving import SECRETS


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def show(page, story):
    page.goto(f"{story.served.url}/#/session?{urlencode({'id': story.id})}")


def sign(page, name, key_file=None):
    if key_file:
        page.get_by_label("Signing key file").set_input_files(key_file)
    button(page, name).click()


def sign_in(page, server, name):
    page.goto(server.url)
    page.get_by_label("API key").fill(SECRETS.get(name, f"{name}-0123456789abcdef"))
    page.keyboard.press("Enter")


def load_key(page, key_file, remember=False):
    button(page, "Load signing key").click()
    page.get_by_label("Remember it").set_checked(remember)
    page.get_by_label("Signing key file").set_input_files(key_file)
    button(page, "Forget this key").wait_for()
    button(page, "Done").click()


def download(page, name):
    with page.expect_download() as started:
        button(page, name).click()
    return started.value


def downloaded(page, name):
    return download(page, name).path()
