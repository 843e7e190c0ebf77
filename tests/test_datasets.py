"""The loaders, against the sizes and the biology that the sources describe."""

import hashlib
import threading
from functools import cache, partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import anndata
import numpy as np
import pandas as pd
import pytest

from spade_nb import InputError, datasets
from spade_nb.datasets import fetch

# loader: rows, genes, and the number of distinct values of each label
SIZES = {
    "breast": (613, 15029, {"region": 7}),
    "breast_cells": (1564, 29733, {"cell_type": 9, "donor": 1}),
    "darmanis": (285, 22085, {"cell_type": 6, "donor": 8}),
    "dlpfc": (3639, 5000, {"region": 7}),
    "heart_cells": (3253, 65, {"cell_type": 12}),
    "heart_iss": (1039, 66, {}),
    "human_cortex": (939, 1000, {"cell_type": 6, "subtype": 8, "donor": 2}),
    "human_heart": (1467, 20658, {"section": 9, "region": 9}),
    "hypothalamus_cells": (1120, 134, {"cell_type": 11}),
    "kidney_park": (5000, 207, {"cell_type": 16, "donor": 7}),
    "kidney_tabula_muris": (519, 23337, {"cell_type": 5, "donor": 6}),
    "merfish_hypothalamus": (21365, 135, {"cell_type": 9, "section": 4, "donor": 2}),
    "mob": (282, 16034, {"region": 4}),
    "mob_cells": (10928, 164, {"cell_type": 18, "donor": 2, "seqfish_type": 9}),
    "mob_seqfish_cells": (1950, 10000, {"cell_type": 9}),
    "mob_seqfish_squares": (164, 10000, {"section": 7}),
    "mob_with_image": (248, 25508, {}),
    "mop_cortex": (11444, 500, {"cell_type": 16, "subtype": 44, "donor": 16}),
    "mouse_cortex": (624, 634, {}),
    "starmap_visp": (2002, 1020, {"cell_type": 12, "section": 2}),
}


@pytest.fixture(scope="module")
def load(data_folder):
    return cache(lambda name: getattr(datasets, name)())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", SIZES)
def test_loader_gives_raw_counts_that_survive_h5ad(load, name, tmp_path):
    adata = load(name)
    n_rows, n_genes, labels = SIZES[name]
    assert adata.shape == (n_rows, n_genes)
    assert {key: len(adata.obs[key].cat.categories) for key in labels} == labels
    assert adata.obs_names.is_unique and adata.var_names.is_unique
    assert adata.X.format == "csr" and adata.X.min() == 0 and (adata.X.data % 1 == 0).all()
    adata.write_h5ad(tmp_path / "set.h5ad")
    saved = anndata.read_h5ad(tmp_path / "set.h5ad")
    pd.testing.assert_frame_equal(saved.obs, adata.obs)
    assert saved.uns["citation"] and saved.uns["licence"] and saved.uns["note"]


@pytest.mark.parametrize(
    ("name", "key", "gene", "richest"),
    [
        ("breast", "region", "ERBB2", {"invasive cancer", "cancer in situ"}),
        ("breast_cells", "cell_type", "CD3D", {"T-cells"}),
        ("darmanis", "cell_type", "AQP4", {"astrocytes"}),
        ("dlpfc", "region", "MBP", {"WM"}),
        ("heart_cells", "cell_type", "MYH6", {"Atrial cardiomyocytes"}),
        ("human_heart", "region", "MYH6", {"left atria", "right atria"}),
        ("hypothalamus_cells", "cell_type", "Aqp4", {"Astrocyte"}),
        ("kidney_tabula_muris", "cell_type", "Pecam1", {"endothelial cell"}),
        ("merfish_hypothalamus", "cell_type", "Gad1", {"Inhibitory"}),
        ("mob", "region", "Penk", {"GCL"}),
        ("mop_cortex", "cell_type", "Plp1", {"Oligo"}),
        ("starmap_visp", "cell_type", "Sst", {"SST"}),
    ],
)
def test_labels_line_up_with_known_markers(load, name, key, gene, richest):
    adata = load(name)
    share = pd.Series(adata[:, gene].X.toarray().ravel() / np.maximum(adata.X.sum(axis=1).A1, 1))
    assert share.groupby(adata.obs[key].to_numpy()).mean().idxmax() in richest


@pytest.mark.parametrize("name", ["dlpfc", "mob_with_image"])
def test_spots_lie_on_the_stained_tissue(load, name):
    spots = load(name)
    (slide,) = spots.uns["spatial"].values()
    brightness = slide["images"]["lowres"].mean(axis=2)
    x, y = (spots.obsm["spatial"] * slide["scalefactors"]["tissue_lowres_scalef"]).astype(int).T
    with_axes_swapped = brightness[x, np.minimum(y, brightness.shape[1] - 1)]
    assert brightness[y, x].mean() < with_axes_swapped.mean()


@pytest.mark.parametrize(
    ("slide", "cells", "key"),
    [
        ("heart_iss", "heart_cells", "cell_type"),
        ("mob_seqfish_squares", "mob_seqfish_cells", "cell_type"),
        ("mob_seqfish_squares", "mob_cells", "seqfish_type"),
    ],
)
def test_truth_is_named_like_its_reference(load, slide, cells, key):
    truth = load(slide).obsm["truth"]
    assert list(truth.columns) == list(load(cells).obs[key].cat.categories)
    assert np.allclose(truth.sum(axis=1), 1)


def test_tables_keep_their_shape_and_credit(load):
    shapes = {
        "heart_signatures": (903, 15),
        "kidney_signatures": (11652, 29),
        "mouse_cortex_signatures": (874, 21),
    }
    for name, shape in shapes.items():
        assert load(name).shape == shape and load(name).attrs["citation"]
    assert len(load("mob_estimates")) == 8
    assert load("mob_estimates")["RCTD"].index.isin(load("mob").obs_names).sum() == 278


def test_sections_join_on_shared_genes(load):
    both = datasets.breast("H1", "G2")
    assert both.obs["section"].value_counts().to_dict() == {"H1": 613, "G2": 467}
    assert (both[:613].X != load("breast")[:, both.var_names].X).nnz == 0
    assert both.uns["citation"] == load("breast").uns["citation"]


def test_download_is_checked_and_cached(tmp_path, monkeypatch):
    (tmp_path / "served.txt").write_bytes(b"counts")
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    table = pd.DataFrame(
        {"sha256": [hashlib.sha256(b"counts").hexdigest(), "0" * 64]},
        index=["set/good.txt", "set/changed.txt"],
    ).assign(url=f"http://127.0.0.1:{server.server_port}/served.txt")
    monkeypatch.setattr(fetch, "registry", lambda: table)
    monkeypatch.setattr(fetch.pooch, "os_cache", lambda name: tmp_path / name)
    monkeypatch.delenv("SPADE_NB_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    try:
        assert fetch.fetch("set/good.txt").read_bytes() == b"counts"
        with pytest.raises(InputError, match="Could not download set/changed.txt"):
            fetch.fetch("set/changed.txt")
    finally:
        server.shutdown()
        server.server_close()
    assert fetch.fetch("set/good.txt").read_bytes() == b"counts"
