import runpy
from pathlib import Path
from unittest.mock import Mock

from streamlit import net_util
from streamlit.web.server.server_util import is_url_from_allowed_origins


def test_a_foreign_origin_is_refused_without_looking_up_any_address(monkeypatch):
    lookup = Mock(return_value="192.0.2.1")
    monkeypatch.setattr(net_util, "get_external_ip", lookup)
    monkeypatch.setattr(net_util, "get_internal_ip", lookup)
    assert is_url_from_allowed_origins("http://192.0.2.1") and lookup.called
    lookup.reset_mock()
    runpy.run_path(str(Path(__file__).parents[2] / "app.py"))
    assert not is_url_from_allowed_origins("http://192.0.2.1") and not lookup.called
    assert is_url_from_allowed_origins("http://localhost:8501")
