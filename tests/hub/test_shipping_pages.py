"""From an upload to a download, in a browser."""

import io
import re
import zipfile

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from npuscope import ModelBuilder, load_model
from npuscope.graph.writer import write_graph
from tests.optimizer import models
from tests.support.browser import wait_for_charts
from tests.support.pages import MODEL, browse, button, link, overflows


def downloaded(page, control):
    with page.expect_download() as saved:
        control.click()
    return saved.value


def png(name, pixels):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "PNG")
    return {"name": name, "mimeType": "image/png", "buffer": file.getvalue()}


def test_a_verdict_leads_to_optimize_which_waits_for_its_samples_and_ends_in_a_package(hub, page):
    source = hub.upload(write_graph(models.classifier()), "pets.tflite")
    page.goto(f"{hub.url}/fit?model={source}&budget=0.3ms&targets=imxrt1170&targets=imx8mm")
    expect(page.get_by_label("Look closer at")).to_have_value(re.compile("imx8mm"))
    expect(link(page, "Optimize")).to_have_count(0)
    page.get_by_label("Look closer at").select_option(index=0)
    expect(link(page, "Optimize")).to_have_attribute("href", re.compile("optimize=true.*imxrt1170"))
    link(page, "Optimize for the i.MX RT1170").click()
    expect(page.get_by_label("Target")).to_have_value("imxrt1170")
    expect(page.get_by_label("Budget")).to_have_value("0.3ms")
    page.get_by_label("Pixel scaling").fill("-1..1")

    held = []
    page.route("**/sample-data", held.append)
    pixels = np.random.default_rng(0).integers(256, size=(90, *models.SHAPE), dtype="uint8")
    with page.expect_file_chooser() as chooser:
        button(page, "Upload the sample data").click()
    chooser.value.set_files([png(f"{number}.png", each) for number, each in enumerate(pixels)])
    button(page, "Run").dblclick()
    expect(page.get_by_text("Uploading 90 files")).to_be_visible()
    assert hub.get("/runs")["total"] == 0
    held[0].continue_()
    outcome = page.locator(".step .outcome")
    expect(outcome).to_contain_text("Top-1 agreement")
    assert hub.get("/runs")["total"] == 1

    page.reload()
    expect(page.locator("#data option:checked")).to_have_text("0.png and 89 more")
    model = downloaded(page, link(page, "Download"))
    assert model.suggested_filename == "pets_imxrt1170.tflite"
    assert load_model(model.path()).main.operators[0].op == "QUANTIZE"
    address = page.url
    page.get_by_label("Optimize", exact=True).uncheck()
    expect(outcome).to_be_empty()

    page.goto(address)
    link(page, "See the proof").click()
    expect(page.get_by_role("row", name="Before After")).to_be_visible()
    expect(link(page, "pets.tflite")).to_have_attribute("href", f"/models/{source}")
    assert not overflows(page)
    link(page, "Package").click()
    package = downloaded(page, button(page, "Download the zip"))
    assert package.suggested_filename == "pets_imxrt1170.zip"
    assert "pets_imxrt1170/pets_imxrt1170_model.h" in zipfile.ZipFile(package.path()).namelist()
    page.get_by_label("Target").select_option("imx8mm")
    expect(button(page, "Download the zip")).to_have_count(0)
    expect(page.get_by_label("CPU threads")).to_have_value("4")

    page.goto(f"{hub.url}/models")
    expect(page.get_by_text("Optimised for imxrt1170 from pets.tflite")).to_be_visible()
    button(page, "Delete 0.png and 89 more").click()
    button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_text("Your sample data")).to_have_count(0)
    page.goto(address)
    expect(page.locator("#data option:checked")).to_have_text("Choose or upload the sample data")


def test_advice_leads_to_a_trimmed_model_and_its_tail(hub, page):
    builder = ModelBuilder()
    x = builder.conv(builder.quantize(builder.input((1, 32, 32, 8), dtype="float32")), 16)
    model_id = hub.upload(
        builder.to_bytes(builder.softmax(builder.dequantize(builder.dense(x, 4)))), "float-in.tflite"
    )
    page.goto(f"{hub.url}/advice?model={model_id}&target=imxrt700")
    page.get_by_role("link", name=re.compile("^Optimize")).last.click()
    expect(page.get_by_label("Trim")).to_have_value("true")
    button(page, "Run").click()
    model = load_model(downloaded(page, link(page, "Download")).path())
    assert "QUANTIZE" not in [operator.op for operator in model.main.operators]
    assert downloaded(page, link(page, "Download the tail")).suggested_filename.endswith("rt700.tail.tflite")


def test_refusals_name_the_fields_and_a_bad_upload_submits_nothing(hub, page):
    page.goto(f"{hub.url}/simulate?model={hub.upload(write_graph(models.classifier()))}&optimize=true")
    page.get_by_label("Target").select_option("mcxn94x")
    button(page, "Run").click()
    expect(page.locator(".step .outcome")).to_contain_text('Upload as "Sample data" images')
    expect(link(page, "Download")).to_have_count(0)
    browse(page, "Upload the sample data", "notes.npy", b"not an array")
    button(page, "Run").click()
    expect(page.get_by_role("alert")).to_contain_text("notes.npy is not sample data")
    assert hub.get("/runs")["total"] == 1
    page.goto(f"{hub.url}/package?model=sample:mobilenet_v2&target=mcxn94x&engine=cpu")
    expect(page.get_by_role("alert")).to_contain_text("Which chip shows the chips that take it")


def test_a_workload_gives_load_and_battery_life_and_keeps_its_rows(hub, page):
    model_id = hub.upload(MODEL, "small.tflite")
    page.goto(f"{hub.url}/workload?model={model_id}&rate=5Hz&targets=imxrt1060&asked=0")
    rates, answer = page.get_by_role("textbox", name="Rate"), page.locator("#answer")
    button(page, "+ Add a model").click()
    page.locator("[name=model]").last.select_option("sample:kws")
    rates.last.fill("often")
    page.get_by_label("Battery").fill("660mWh")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("Rate of model 2: ")
    rates.last.fill("2Hz")
    page.keyboard.press("Enter")
    expect(answer).to_contain_text("small.tflite at 5Hz, sample:kws at 2Hz")
    expect(answer).to_contain_text(re.compile(r"Load[\d.]+%.*Battery[\d.]+ (hours|days)", re.S))
    expect(link(page, "Advice for kws")).to_have_attribute(
        "href", "/advice?model=sample%3Akws&target=imxrt1060"
    )
    wait_for_charts(page)
    rates.last.fill("5000Hz")
    expect(answer).to_be_empty()
    page.reload()
    expect(rates).to_have_count(2)
    button(page, "Compare chips").click()
    expect(answer.locator(".report-answer.fail")).to_be_visible()
    wait_for_charts(page)
    assert not overflows(page)


@pytest.mark.parametrize("path", ["/package", "/workload"])
def test_a_deleted_model_is_never_replaced_by_another(hub, page, path):
    page.goto(f"{hub.url}{path}?model=0123456789ab&target=imx93&rate=1Hz")
    expect(page.locator("[name=model] option:checked")).to_contain_text("Choose")
    expect(page.locator("#answer")).to_be_empty()
