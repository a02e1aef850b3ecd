"""Starts audit-proc and the real programs around it, all on loopback."""

import os
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SAMPLE = ROOT / "samples/audit.log"
AUDIT_PROC = Path(os.environ.get("AUDIT_PROC", ROOT / "target/debug/audit-proc")).resolve()

# No test may use the developer's cloud account or proxy, or look for an instance's credentials.
for _name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[_name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_REGION": "us-east-1",
    "AWS_ALLOW_HTTP": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
    "NO_PROXY": "127.0.0.1,localhost",
}

# Nor may one leave state in the developer's home.
_state_home = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _state_home.name
