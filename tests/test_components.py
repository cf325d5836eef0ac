"""What every registered component promises."""

import json
import pickle
import subprocess
import sys

import pytest

from trimodal import UserError
from trimodal.encoders import ENCODERS
from trimodal.fusion import RULES
from trimodal.heads import HEADS
from trimodal.media.base import DECODERS
from trimodal.media.degradations import DEGRADATIONS

REGISTRIES = {registry.sort: registry for registry in (DECODERS, DEGRADATIONS, ENCODERS, HEADS, RULES)}
EVERY = [(sort, kind) for sort, registry in REGISTRIES.items() for kind in registry.kinds()]


@pytest.mark.parametrize(("sort", "kind"), EVERY)
def test_settings_are_strict_and_travel(sort, kind):
    registry = REGISTRIES[sort]
    with pytest.raises(UserError, match=f"{sort}.{kind}: there is no setting 'colour'"):
        registry.build(kind, {"colour": "red"})
    if any(field.is_required() for field in registry.find(kind).model_fields.values()):
        with pytest.raises(UserError, match="required"):
            registry.build(kind, {})
        return
    component = registry.build(kind, {})
    table = json.loads(json.dumps(component.model_dump(mode="json")))
    assert registry.build(kind, table).identity() == component.identity()
    assert pickle.loads(pickle.dumps(component)).identity() == component.identity()


def test_naming_a_component_imports_no_network_library():
    code = (
        "import sys, trimodal.api.run, trimodal.recipe.recipe as r\n"
        "[one.find(kind) for one in (r.DECODERS, r.DEGRADATIONS, r.ENCODERS, r.HEADS, r.RULES)\n"
        " for kind in one.kinds()]\n"
        "print(sorted({'torch', 'transformers', 'openvino', 'mne', 'sklearn', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "[]\n"
