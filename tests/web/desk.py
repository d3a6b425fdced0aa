"""Working on the course's page."""

from tests.playground.visits import expect


def code(page):
    return page.evaluate("ace.edit('editor').getValue()")


def paste(page, file, text):
    page.select_option("#file", f"{file}.py")
    page.evaluate("text => ace.edit('editor').setValue(text, -1)", text)


def result_of(page, button):
    page.click(button)
    expect(page.locator("#stop")).to_be_hidden(timeout=240_000)
    return page.inner_text("#result")
