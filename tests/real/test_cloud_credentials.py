"""Our signatures against botocore's, and credentials from the AWS command line, STS and Google's key files."""

import base64
import gzip
import hashlib
import json
import os
import re

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa
from harness import AUDIT_PROC
from harness.clouds import PROGRAMS, recorder
from harness.events import numbered, write_log
from harness.process import run

WITHOUT_KEYS = ("env", "-uAWS_ACCESS_KEY_ID", "-uAWS_SECRET_ACCESS_KEY")
READ_LOGS = (AUDIT_PROC, "filter", "eks://prod", "--since=1h")
OWN_KEYS = os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]


def cloudwatch(_request):
    return json.dumps({"logGroups": [{"logGroupName": "/aws/eks/prod/cluster", "creationTime": 0}], "events": []})


def assert_signed(requests, service, *keys):
    assert requests
    for request in requests:
        scope, names, signature = re.fullmatch(r"AWS4-HMAC-SHA256 Credential=(.*), SignedHeaders=(.*), Signature=(.*)",
                                               request.headers["authorization"]).groups()
        signed = {name: request.headers[name] for name in names.split(";")}
        assert signed.keys() >= {"host", "content-type", *(name for name in request.headers if "x-amz" in name)}
        assert signed["x-amz-content-sha256"] == hashlib.sha256(request.body).hexdigest()
        assert signed.get("x-amz-security-token") == Credentials(*keys).token

        signer = SigV4Auth(Credentials(*keys), service, os.environ["AWS_REGION"])
        theirs = AWSRequest(request.method, request.url, signed, request.body)
        theirs.context["timestamp"] = signed["x-amz-date"]
        assert scope == signer.scope(theirs)
        assert signature == signer.signature(signer.string_to_sign(theirs, signer.canonical_request(theirs)), theirs)


def test_calls_to_cloudwatch_have_botocores_signature():
    with recorder(cloudwatch) as (url, requests):
        run(*READ_LOGS, env={"AWS_ENDPOINT_URL": url, "AWS_SESSION_TOKEN": "a/token+of=a/session"})
    assert_signed(requests, "logs", *OWN_KEYS, "a/token+of=a/session")


@pytest.mark.parametrize(("service", "action"), [("es", {"_id"}), ("aoss", set())])
def test_requests_to_opensearch_have_botocores_signature_and_serverless_gets_no_id(tmp_path, service, action):
    log = write_log(tmp_path / "audit.log", numbered(range(5)))
    with recorder(lambda _: '{"errors":false}') as (url, requests):
        run(AUDIT_PROC, "filter", log, f"--output={url}/k8s audit+1?routing=a%2Fb&pipeline=p", "--protocol=opensearch",
            f"--aws-sigv4={service}")
    assert_signed(requests, service, *OWN_KEYS)
    lines = [json.loads(line) for request in requests for line in gzip.decompress(request.body).splitlines()]
    assert [set(line["create"]) for line in lines[::2]] == [action] * 5
    assert [line["auditID"] for line in lines[1::2]] == [f"event-{number}" for number in range(5)]


def test_an_sso_login_is_used_through_the_aws_command_line_until_it_expires(tmp_path):
    write_log(tmp_path / "config", [b"[profile work]", b"sso_session=company", b"sso_account_id=111122223333",
                                    b"sso_role_name=Reader", b"[sso-session company]", b"sso_region=us-east-1",
                                    b"sso_start_url=https://127.0.0.1/start"])
    cache = tmp_path / f".aws/sso/cache/{hashlib.sha1(b'company').hexdigest()}.json"
    keys = {"accessKeyId": "SSO", "secretAccessKey": "s", "sessionToken": "t", "expiration": 4070908800000}
    with (recorder(cloudwatch) as (url, requests),
          recorder(lambda _: json.dumps({"roleCredentials": keys})) as (portal, logins)):
        env = {"HOME": str(tmp_path), "PATH": f"{PROGRAMS}:{os.environ['PATH']}", "AWS_PROFILE": "work",
               "AWS_CONFIG_FILE": f"{tmp_path}/config", "AWS_ENDPOINT_URL": portal,
               "AWS_ENDPOINT_URL_CLOUDWATCH_LOGS": url}
        write_log(cache, [b'{"accessToken": "of-login", "expiresAt": "2020-01-01T00:00:00Z"}'])
        said = run(*WITHOUT_KEYS, *READ_LOGS, env=env, status=2).stderr
        assert b"cannot use the AWS profile work" in said and b"expired" in said and not requests

        write_log(cache, [b'{"accessToken": "of-login", "expiresAt": "2099-01-01T00:00:00Z"}'])
        run(*WITHOUT_KEYS, *READ_LOGS, env=env)
    assert [login.headers["x-amz-sso_bearer_token"] for login in logins] == ["of-login"]
    assert_signed(requests, "logs", "SSO", "s", "t")


def test_a_service_accounts_token_is_exchanged_for_a_role(tmp_path, certs):
    (tmp_path / "token").write_text("of-kubernetes")
    answer = ("<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>"
              "<AccessKeyId>IRSA</AccessKeyId><SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken>"
              "<Expiration>2099-01-01T00:00:00Z</Expiration>"
              "</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>")
    with recorder(cloudwatch) as (url, requests), recorder(lambda _: answer, certs) as (sts, exchanges):
        run(*WITHOUT_KEYS, *READ_LOGS, env={
            "AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_STS": sts, "SSL_CERT_FILE": f"{certs}/ca.crt",
            "AWS_WEB_IDENTITY_TOKEN_FILE": f"{tmp_path}/token", "AWS_ROLE_ARN": "arn:aws:iam::111122223333:role/a"})
    [exchange] = exchanges
    assert "WebIdentityToken=of-kubernetes" in exchange.url + exchange.body.decode()
    assert_signed(requests, "logs", "IRSA", "s", "t")


def test_googles_key_file_signs_a_token_for_all_apis(tmp_path):
    key = rsa.generate_private_key(65537, 2048)
    pem = key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (tmp_path / "key.json").write_text(json.dumps({
        "type": "service_account", "private_key": pem.decode(), "private_key_id": "1",
        "client_email": "a@example.com"}))
    with recorder(lambda _: "<ListBucketResult/>") as (url, requests):
        env = {"GOOGLE_BASE_URL": url, "GOOGLE_APPLICATION_CREDENTIALS": f"{tmp_path}/key.json"}
        assert b"there is nothing at" in run(AUDIT_PROC, "filter", "gs://audit", env=env, status=2).stderr
    head, claims, signature = requests[0].headers["authorization"].removeprefix("Bearer ").split(".")
    key.public_key().verify(base64.urlsafe_b64decode(signature + "=="), f"{head}.{claims}".encode(),
                            padding.PKCS1v15(), hashes.SHA256())
    assert json.loads(base64.urlsafe_b64decode(claims + "=="))["scope"].endswith("/cloud-platform")
