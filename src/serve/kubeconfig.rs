//! The file for kube-apiserver's `--audit-webhook-config-file`.

use std::path::Path;

use anyhow::{Result, bail, ensure};

use super::AccessConfig;

/// Writes the kubeconfig. It names the credentials that `access` asks for, or a client certificate
/// if `access` asks for none. `folder` is where the API server will find their files.
pub fn kubeconfig(url: &str, folder: &Path, access: &AccessConfig) -> Result<String> {
    let has_host = |uri: &hyper::Uri| uri.host().is_some_and(|host| !host.is_empty());
    let uri = url.parse().ok().filter(has_host);
    let is_https = match uri.as_ref().and_then(hyper::Uri::scheme_str) {
        Some("https") => true,
        Some("http") => false,
        _ => bail!("{url:?} is no URL such as https://audit.example.com:9880"),
    };
    let has_token = access.token_file.is_some();
    let says_nothing = access.tls.is_none() && !has_token;
    ensure!(
        is_https || says_nothing,
        "over http:// the API server sends no credentials and speaks no TLS; use https://"
    );
    let has_certificate = is_https && (access.has_client_ca() || says_nothing);

    // A JSON string is also a YAML string.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let file = |is_needed: bool, key: &str, name: &str| match is_needed {
        true => format!("\n      {key}: {}", quoted(&folder.join(name).to_string_lossy())),
        false => String::new(),
    };
    let authority = file(is_https, "certificate-authority", "ca.crt");
    let credentials = file(has_certificate, "client-certificate", "client.crt")
        + &file(has_certificate, "client-key", "client.key")
        + &file(has_token, "tokenFile", "token");
    let credentials = if credentials.is_empty() { " {}" } else { &credentials };
    let server = quoted(url);
    Ok(format!(
        "\
# For kube-apiserver's --audit-webhook-config-file.
apiVersion: v1
kind: Config
clusters:
  - name: audit-proc
    cluster:
      server: {server}{authority}
users:
  - name: kube-apiserver
    user:{credentials}
contexts:
  - name: audit-proc
    context:
      cluster: audit-proc
      user: kube-apiserver
current-context: audit-proc
"
    ))
}
