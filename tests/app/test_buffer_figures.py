import numpy as np
import pytest

import npu_ops
from npu_ops.figures import all_cores_figure, core_map
from npu_ops.figures.buffers import tile_window
from npu_ops.figures.cores import overview
from npu_ops.views.gallery import PIPELINE, POOL
from npu_ops.views.registry import FAMILIES

PRESETS = {
    f"{title}: {name}": plan
    for title, family in FAMILIES.items()
    for name, case in family.ui.presets.items()
    if title != "Kernel"
    if (plan := npu_ops.plan(case)).ok and plan.tiling and plan.tiling.record
}


@pytest.mark.parametrize("name", PRESETS)
def test_a_tile_is_always_in_its_picture(name):
    plan = PRESETS[name]
    core = int(np.argmax(plan.tiling.counts))
    tiles = plan.tiling.counts[core]
    for iteration in {0, tiles // 3, tiles - 1}:
        tile = plan.tiling.tiles.tile(core, iteration)
        for tensor, region in {**tile.inputs, plan.outputs[0].name: tile.output}.items():
            shown = tile_window(plan, tensor, region)
            assert shown.mask(region).any() == bool(region)
            assert shown.inside.size <= 256


def test_all_cores_shades_by_live_bytes():
    plan = npu_ops.plan(PIPELINE)
    heat = np.array(all_cores_figure(plan).to_dict()["data"][0]["z"])
    assert heat.shape == (16, 2)
    assert (heat == 2 * 8192 * 4 / 1024).all()  # a tile of x and one of y


def test_a_sample_that_is_coarser_than_the_tiles_has_no_tile_edges():
    def layers(case):
        plan = npu_ops.plan(case)
        return {trace.get("name") for trace in core_map(plan, overview(plan)).to_dict()["data"]}

    x = {"shape": [16, 256, 61, 63, 64], "dtype": "float16"}
    huge = layers(POOL | {"x": x, "output_size": [27, 29, 30]})
    assert "core edge" in huge and "tile edge" not in huge
    assert "tile edge" in layers(POOL)
