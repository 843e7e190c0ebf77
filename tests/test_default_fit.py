"""The default fit and its error bars on awkward slides, stored references and damaged real data."""

from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import spade_nb as spade
from spade_nb.simulate.example import example_tissue
from spade_nb.simulate.layouts import draw_layout
from spade_nb.simulate.metrics import total_variation
from spade_nb.simulate.slides import simulate_spots, split_cells
from spade_nb.simulate.spots import thin

pytestmark = pytest.mark.filterwarnings("ignore::spade_nb.core.messages.InputNotice", "error::RuntimeWarning")


def scored(spots, cells, **options):
    spots = spade.deconvolve(spots, cells, labels_key="cell_type", copy=True, **options)
    spade.score_risk(spots, cells, labels_key="cell_type")
    return spots


def mean_error(spots, truth="truth"):
    return np.nanmean(total_variation(spots.obsm["proportions"], spots.obsm[truth]))


@pytest.fixture(scope="module")
def tissue():
    return example_tissue(200)


@pytest.mark.parametrize("n_spots", [1, 2, 9, 30])
def test_tiny_slides(tissue, n_spots):
    result = scored(tissue[0][:n_spots], tissue[1])
    assert mean_error(result) < 0.25
    assert 0.03 < result.obs["expected_error"].mean() < 0.3


@pytest.mark.parametrize("n_cells", [1, 2])
def test_tiny_references(tissue, n_cells):
    spots, cells = tissue
    result = scored(spots, cells[cells.obs.groupby("cell_type", observed=True).cumcount() < n_cells])
    assert mean_error(result) < 0.35
    assert 0.6 < result.obs["expected_error"].mean() / mean_error(result) < 2


@pytest.mark.parametrize("scale", [0.001, 3000])
def test_extreme_depths(tissue, scale):
    spots = tissue[0].copy()
    spots.X = np.random.default_rng(0).poisson(scale * spots.X.toarray())
    result = scored(spots, tissue[1])
    fitted = result.obs["fit_status"] == "fitted"
    assert (fitted == (spots.X.sum(axis=1) > 0)).all()
    assert 0.7 < result.obs["expected_error"].mean() / mean_error(result) < 1.8


def test_identical_types_share_their_cells(tissue):
    spots, cells = tissue
    name = spots.obsm["truth"].mean().idxmax()
    double = cells[cells.obs["cell_type"] == name].copy()
    double.obs["cell_type"] = "double"
    result = scored(spots, ad.concat([cells, double], index_unique="-"))
    together = result.obsm["proportions"][[name, "double"]].sum(axis=1)
    assert abs(together - spots.obsm["truth"][name]).mean() < 0.06
    assert result.obs["risk_reason"].str.startswith("look-alike").any()


def test_mixtures_of_rna_are_not_rounded_to_a_few_cells(tissue):
    random, cells = np.random.default_rng(0), tissue[1]
    cells = cells[cells.obs["cell_type"].cat.codes < 3]
    means = cells.to_df().groupby(cells.obs["cell_type"], observed=True).mean()
    truth = np.vstack([np.eye(3), 0.16 + 0.52 * np.eye(3)])[random.integers(6, size=150)]
    spots = ad.AnnData(random.poisson(30 * truth @ means.to_numpy()), var=cells.var)
    spots.obsm["truth"] = pd.DataFrame(truth, spots.obs_names, list(means.index))
    assert mean_error(scored(spots, cells)) < 0.03


def test_error_bars_follow_shares_of_rna(tissue):
    result = scored(*tissue, shares="rna")
    lower, share, upper = (result.obsm[f"proportions{end}"] for end in ("_lower", "", "_upper"))
    assert ((lower <= share + 1e-6) & (share <= upper + 1e-6)).all(axis=None)
    as_cells = result.copy()
    as_cells.uns["proportions"]["params"]["shares"] = "cells"
    spade.score_risk(as_cells, tissue[1], labels_key="cell_type")
    assert result.obs["expected_error"].mean() < 0.7 * as_cells.obs["expected_error"].mean()


def test_reference_of_format_1_opens():
    stored = spade.read_reference(Path(__file__).parent / "samples" / "reference_v1.h5ad")
    reference = spade.build_reference(stored)
    assert reference.types == ["Mφ", "T/NK"] and list(reference.var.index) == ["CD3E", "CD68", "ACTB"]
    assert reference.counts.toarray().tolist() == [[5, 0, 9], [4, 1, 7], [0, 6, 8]]
    assert list(reference.cell_type) == [1, 1, 0] and list(reference.donor) == [0, 1, 1]
    stored.uns["spade_nb_reference"]["format_version"] += 1
    with pytest.raises(spade.InputError, match="newer"):
        spade.build_reference(stored)


def test_damage_to_real_cells_shows(data_folder):
    source, cells = split_cells(spade.datasets.breast_cells(), min_cells=20, rng=4)
    spots = simulate_spots(source, draw_layout(400, list("abc")), rng=4)
    shallow, commonest = spots.copy(), spots.obsm["truth"].mean().idxmax()
    shallow.X = thin(spots.X, 0.05)
    foreign = scored(spots, spade.datasets.mob_seqfish_cells())
    intact = scored(spots, cells).obs["expected_error"].mean()
    for damaged in (
        scored(shallow, cells),
        scored(spots, cells[cells.obs["cell_type"] != commonest]),
        foreign,
    ):
        assert damaged.obs["expected_error"].mean() > intact
    assert foreign.uns["risk"]["verdict"] == "poor" and "trusted" not in set(foreign.obs["risk_state"])
