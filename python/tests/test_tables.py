import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
import singa
from numpy.testing import assert_allclose, assert_array_equal

BRIEF = {"train_steps": 30}


def fit(*data, out="run", **options):
    return singa.load(singa.train(singa.init(*data, **options), out, set=BRIEF, progress=False))


def test_a_frame_gives_the_numbers_of_the_command_on_its_file(frame, command, printed):
    frame.to_csv("rows.csv", index=False)
    command("init", "--data", "rows.csv", "--target", "label", "-o", "rows.conf")
    command("train", "rows.conf", "--set", "train_steps=30")
    expected = printed("runs/rows", "rows.csv")
    model = fit(frame, target="label")
    assert model.classes == ["no", "yes"]
    assert_allclose(model.predict(frame), expected, atol=1e-6)
    assert list(model.classify(frame)) == [model.classes[best] for best in expected.argmax(axis=1)]
    scores = json.loads(command("test", "runs/rows", "--json"))
    assert model.test()["loss"] == pytest.approx(scores["loss"])


def test_every_form_of_a_table_gives_the_same_results(frame):
    model = fit(frame, target="label")
    frame.to_csv("rows.csv", index=False)
    expected = model.predict("rows.csv")
    for form in (
        frame[frame.columns[::-1]],
        frame.convert_dtypes(),
        frame.astype(object),
        frame.astype({"colour": "category"}),
        frame.set_index("joined"),
        frame.to_dict("records"),
        frame.to_dict("list"),
        pl.read_csv("rows.csv", try_parse_dates=True),
    ):
        assert_allclose(model.predict(form), expected, atol=1e-6)
    for row in range(8):
        assert_allclose(model.predict(frame.iloc[row].to_dict()), expected[[row]], atol=1e-6)
        assert_allclose(model.predict(frame.iloc[row]), expected[[row]], atol=1e-6)
    assert_allclose(model.predict(frame[::-3]), expected[::-3], atol=1e-6)
    assert model.predict(frame[:0]).shape == model.predict([]).shape == (0, 2)
    with ThreadPoolExecutor(4) as pool:
        for result in pool.map(model.predict, [frame] * 8):
            assert_array_equal(result, model.predict(frame))


@pytest.mark.filterwarnings("ignore::singa.Notice")
def test_single_rows_give_the_results_of_the_whole_table(frame):
    frame = frame.drop(columns="joined").astype({"count": float})
    frame["shop_id"] = 2**60 + np.arange(len(frame)) % 3
    frame.loc[10:12, "colour"] = ["x" * 300, "re\0d", ""]
    model = fit(frame, target="label")
    expected = model.predict(frame)
    rows = frame.to_dict("records")
    with ThreadPoolExecutor(4) as pool:
        assert_allclose(np.concatenate(list(pool.map(model.predict, rows))), expected, atol=1e-6)
    for row in range(14):
        assert_allclose(model.predict(frame[row : row + 1]), expected[[row]], atol=1e-6)
        backwards = dict(reversed(rows[row].items()))
        assert_allclose(model.predict(backwards), expected[[row]], atol=1e-6)
    with pytest.raises(singa.InputError, match="size"):
        model.predict(rows[0] | {"size": "tall"})

    numbers = frame[["size", "shop_id"]]
    model = fit(numbers, frame["shop_id"].rename("y") % 3 == 0, out="numbers")
    for row in range(3):
        assert_allclose(
            model.predict(numbers[row : row + 1]), model.predict(numbers)[[row]], atol=1e-6
        )


def test_labels_may_be_apart_and_one_target_has_one_axis(frame):
    frame = frame.dropna()
    x, y = frame.drop(columns="size"), frame["size"]
    model = fit(x, y)
    assert model.predict(x).shape == y.shape
    assert_array_equal(model.predict(x), fit(frame, "size", out="joined").predict(x))
    assert model.test(x, y.to_numpy()) == model.test(frame)
    with pytest.raises(singa.InputError, match="different indexes"):
        singa.init(x, y.sort_values())
    with pytest.raises(singa.InputError, match="name that as the target"):
        singa.init(frame, y)


def test_categories_of_numbers_stay_categories(frame):
    frame["zone"] = pd.Categorical(np.arange(len(frame)) % 5 * 100)
    findings = singa.init(frame, "label").findings
    assert any(line.startswith('column "zone": 5 categories') for line in findings)


def test_an_array_fits_only_columns_without_names(frame):
    numbers = np.random.default_rng(0).normal(size=(200, 12))
    np.savetxt("bare.csv", numbers, delimiter=",")
    model = fit("bare.csv", "column3")
    expected = model.predict("bare.csv")
    features = np.delete(numbers, 2, axis=1)
    assert_allclose(model.predict(features), expected, atol=1e-6)
    assert_allclose(model.predict(np.asfortranarray(features)), expected, atol=1e-6)
    named = fit(frame[["weight", "size", "label"]], "label", out="named")
    with pytest.raises(singa.InputError, match="by their names"):
        named.predict(frame[["weight", "size"]].to_numpy())


@pytest.mark.filterwarnings("ignore::singa.Notice")
def test_time_zones_durations_and_large_ids_survive_every_form():
    times = pd.date_range("2024-01-01", periods=300, freq="5h", tz="America/Los_Angeles")
    ids = pd.array(10**17 + np.arange(300) % 3, dtype="Int64")
    frame = pd.DataFrame({"when": times, "kind": ids, "wait": pd.to_timedelta(times.day, "h")})
    model = fit(frame.assign(late=times.hour > 11), "late")
    assert model.classes == [False, True]
    expected = model.predict(frame)
    frame.loc[299, "kind"] = None
    polars = pl.DataFrame(frame.to_dict("list"), schema_overrides={"kind": pl.Int64})
    for form in (frame, polars, frame.to_dict("records")):
        assert_allclose(model.predict(form)[:299], expected[:299], atol=1e-6)


def test_what_a_table_would_misread_is_refused(frame):
    with pytest.raises(singa.InputError, match='"features" holds vectors'):
        singa.init(frame.assign(features=list(np.ones((len(frame), 4)))), "label")
    with pytest.raises(singa.InputError, match="different indexes"):
        singa.init({"size": frame["size"], "label": frame["label"][::-1]}, "label")
    with pytest.raises(singa.InputError, match="has 399 values"):
        singa.init(frame.drop(columns="label"), list(frame["label"][1:]))


def test_a_series_is_forecast_by_its_index():
    days = pd.date_range("2024-01-01", periods=200, name="day")
    history = pd.DataFrame({"sales": 10 + np.sin(np.arange(200) * 2 * np.pi / 7)}, index=days)
    model = fit(history, "sales", task="forecast", horizon=2)
    forecast = pd.DataFrame(model.forecast(history))
    assert list(forecast["day"]) == ["2024-07-19", "2024-07-20"]
    assert forecast["sales"].between(8, 12).all()


def test_errors_and_notices_have_singas_words(frame):
    with pytest.raises(ValueError, match='no column "lable"; did you mean "label"'):
        singa.init(frame, "lable")
    with pytest.raises(singa.InputError, match='did you mean "ignore"'):
        singa.init(frame, "label", ingore="size")
    with pytest.raises(singa.InputError, match='two columns are named "size"'):
        singa.init(frame[["size", "size", "label"]], "label")
    model = fit(frame, "label")
    rows = frame[:20].astype({"size": object})
    rows.loc[11, "size"] = "wide"
    with pytest.raises(singa.InputError, match='the table:12: "wide"'):
        model.predict(rows)
    with pytest.warns(singa.Notice, match="purple") as caught:
        model.predict(frame.assign(colour="purple"))
    assert caught[0].filename == __file__
    with pytest.raises(TypeError, match="cannot be pickled"):
        pickle.dumps(model._handle)
