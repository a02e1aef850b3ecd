"""Starts audit-proc and the real programs around it, all on loopback."""

import os
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
SAMPLE = ROOT / "samples/audit.log"
AUDIT_PROC = Path(os.environ.get("AUDIT_PROC", ROOT / "target/debug/audit-proc")).resolve()

# No test may use the developer's cloud account or proxy, or look for an instance's credentials.
_OF_CLOUDS = ("AWS_", "AZURE_", "CLOUDSDK_", "GCE_", "GOOGLE_", "IDENTITY_", "PUBSUB_", "SERVICE_ACCOUNT")
for _name in [name for name in os.environ if name.startswith(_OF_CLOUDS)]:
    del os.environ[_name]
os.environ |= {
    "AWS_ACCESS_KEY_ID": "test-key",
    "AWS_SECRET_ACCESS_KEY": "test-secret",
    "AWS_REGION": "us-east-1",
    "AWS_ALLOW_HTTP": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ENDPOINT_URL": "http://127.0.0.1:0",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_METADATA_ENDPOINT": "http://127.0.0.1:0",
    "AZURE_STORAGE_ACCOUNT": "test",
    "AZURE_STORAGE_KEY": "ZHVtbXk=",
    "AZURE_STORAGE_ENDPOINT": "http://127.0.0.1:0",
    "AZURE_ALLOW_HTTP": "true",
    "AZURE_CONFIG_DIR": os.devnull,
    "IDENTITY_ENDPOINT": "http://127.0.0.1:0",
    "CLOUDSDK_CONFIG": os.devnull,
    "GOOGLE_BASE_URL": "http://127.0.0.1:0",
    "GOOGLE_ALLOW_HTTP": "true",
    "GCE_METADATA_HOST": "127.0.0.1:0",
    "GCE_METADATA_IP": "127.0.0.1:0",
    "PUBSUB_EMULATOR_HOST": "127.0.0.1:0",
    "NO_PROXY": "127.0.0.1,localhost",
}

# Nor may one leave state in the developer's home.
_state_home = tempfile.TemporaryDirectory()
os.environ["XDG_STATE_HOME"] = _state_home.name
