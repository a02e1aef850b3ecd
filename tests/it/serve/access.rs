//! TLS, client certificates and tokens.

use std::io;
use std::sync::Arc;

use http_body_util::Full;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, ClientConnection, RootCertStore, StreamOwned};

use super::*;
use crate::support::run;

const TLS: [&str; 4] = ["--tls-cert", "server.crt", "--tls-key", "server.key"];

struct Authority(CertifiedIssuer<'static, KeyPair>);

/// In PEM.
struct Identity {
    certificate: String,
    key: String,
}

impl Authority {
    /// All have the same name, so that only the signature tells them apart.
    fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, common_name: &str, dns_name: &str) -> Identity {
        let mut params = CertificateParams::new([dns_name.to_owned()]).unwrap();
        params.distinguished_name.push(DnType::OrganizationName, "kube-apiserver");
        params.distinguished_name.push(DnType::CommonName, common_name);
        let key = KeyPair::generate().unwrap();
        Identity {
            certificate: params.signed_by(&key, &self.0).unwrap().pem(),
            key: key.serialize_pem(),
        }
    }

    /// Writes the server's files.
    fn equip(&self, folder: &Folder) {
        let server = self.issue("server", "localhost");
        folder.write("server.crt", server.certificate);
        folder.write("server.key", server.key);
        folder.write("ca.crt", self.0.pem());
    }

    /// A client that trusts this authority.
    fn client(&self, identity: Option<Identity>) -> ClientConfig {
        let mut roots = RootCertStore::empty();
        roots.add(self.0.der().clone()).unwrap();
        #[allow(deprecated, reason = "ring is the only provider in this build")]
        let builder = ClientConfig::builder().with_root_certificates(roots);
        let Some(Identity { certificate, key }) = identity else {
            return builder.with_no_client_auth();
        };
        let chain = vec![CertificateDer::from_pem_slice(certificate.as_bytes()).unwrap()];
        builder
            .with_client_auth_cert(chain, PrivateKeyDer::from_pem_slice(key.as_bytes()).unwrap())
            .unwrap()
    }
}

fn exchange(server: &Server, config: ClientConfig, head: &str, body: &str) -> io::Result<Reply> {
    let session = ClientConnection::new(Arc::new(config), "localhost".try_into().unwrap()).unwrap();
    let mut stream = StreamOwned::new(session, client::connect(&server.address)?);
    client::exchange(&mut stream, head, body.as_bytes())
}

/// Sends the event `number`, and returns the status unless the connection failed.
fn status(server: &Server, config: ClientConfig, headers: &str, number: u64) -> Option<u16> {
    let body = batch(number..number + 1);
    exchange(server, config, &client::head(body.len(), headers), &body)
        .ok()
        .map(|reply| reply.status)
}

#[test]
fn only_a_listed_name_from_the_right_ca_can_write() {
    let (folder, ca) = (Folder::new(), Authority::new());
    ca.equip(&folder);
    let names = ["--client-name", "kube-apiserver", "--client-name", "cp0.example"];
    let server = Server::start(
        &folder,
        &[&TLS[..], &names, &["--client-ca", "ca.crt", "-o", "out"]].concat(),
    );
    let send = |identity, number| status(&server, ca.client(identity), "", number);

    assert_eq!(send(Some(ca.issue("kube-apiserver", "other.example")), 0), Some(200));
    assert_eq!(send(Some(ca.issue("other", "cp0.example")), 1), Some(200));
    assert_eq!(send(None, 2), None);
    assert_eq!(send(Some(Authority::new().issue("kube-apiserver", "cp0.example")), 3), None);
    assert_eq!(send(Some(ca.issue("system:node:a", "a.example")), 4), Some(403));
    assert_eq!(send(Some(ca.issue("kube-apiserver2", "*.example")), 5), Some(403));
    assert!(client::post(&server.address, batch(6..7).as_bytes()).is_err());
    server.stop().says("system:node:a, a.example").says("TLS handshake");
    assert_eq!(stored(&folder), [0, 1]);
}

#[test]
fn only_a_current_token_can_write_and_it_is_checked_before_the_body() {
    let (folder, ca) = (Folder::new(), Authority::new());
    ca.equip(&folder);
    folder.write("token", "first\n");
    let server =
        Server::start(&folder, &[&TLS[..], &["--token-file", "token", "-o", "out"]].concat());
    let send = |token: &str, number| {
        status(&server, ca.client(None), &format!("authorization: Bearer {token}\r\n"), number)
    };

    assert_eq!(send("first", 0), Some(200));
    for wrong in ["firs", "first1", "FIRST", ""] {
        assert_eq!(send(wrong, 9), Some(401), "{wrong}");
    }
    exchange(&server, ca.client(None), &client::head(1000, ""), "").unwrap().is(401);
    folder.write("token", "second\nthird\n");
    assert_eq!([send("first", 9), send("second", 1), send("third", 2)], [401, 200, 200].map(Some));
    server.stop();
    assert_eq!(stored(&folder), [0, 1, 2]);
}

#[test]
fn a_renewed_certificate_is_used_once_its_key_is_there() {
    let (folder, old, new) = (Folder::new(), Authority::new(), Authority::new());
    old.equip(&folder);
    let server = Server::start(&folder, &TLS);
    let renewed = new.issue("server", "localhost");
    folder.write("server.crt", renewed.certificate);
    assert_eq!(status(&server, old.client(None), "", 0), Some(200));

    // As in a mounted Secret, the file is a link that is swapped.
    folder.write("..data/key", renewed.key);
    std::os::unix::fs::symlink("..data/key", folder.path("link")).unwrap();
    std::fs::rename(folder.path("link"), folder.path("server.key")).unwrap();
    assert_eq!(status(&server, new.client(None), "", 1), Some(200));
    assert_eq!(status(&server, old.client(None), "", 2), None);
    assert_eq!(printed(&server.stop().says("keeping the old credentials").stdout), [0, 1]);
}

#[tokio::test]
async fn http2_carries_many_batches_at_once() {
    let (folder, ca) = (Folder::new(), Authority::new());
    ca.equip(&folder);
    let server =
        Server::start(&folder, &[&TLS[..], &["--client-ca", "ca.crt", "-o", "out"]].concat());
    let mut config = ca.client(Some(ca.issue("anyone", "a.example")));
    config.alpn_protocols = vec![b"h2".to_vec()];
    let socket = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    let connector = tokio_rustls::TlsConnector::from(Arc::new(config));
    let stream = connector.connect("localhost".try_into().unwrap(), socket).await.unwrap();
    let handshake =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.unwrap();
    let connection = tokio::spawn(connection);

    let small = (10..60).map(|number| batch(number..number + 1));
    let replies = [large_batch(0..10)].into_iter().chain(small).map(|body| {
        let request = hyper::Request::post("https://localhost/");
        sender.send_request(request.body(Full::<bytes::Bytes>::from(body)).unwrap())
    });
    for reply in replies.collect::<Vec<_>>() {
        assert_eq!(reply.await.unwrap().status(), 200);
    }
    drop(sender);
    connection.await.unwrap().unwrap();
    server.stop().says("every kubelet can forge");
    assert_eq!(stored(&folder), all(0..60));
}

#[test]
fn unsafe_or_unusable_settings_do_not_start() {
    let (folder, ca) = (Folder::new(), Authority::new());
    ca.equip(&folder);
    folder.write("empty", "\n");
    folder.write("other.key", ca.issue("a", "a").key);
    let refused = |options: &[&str]| folder.run(&[&["serve"], options].concat()).exits(2);
    refused(&["--listen", "192.0.2.1:9880"]).says("without authentication").says("--insecure");
    refused(&["--token-file", "empty"]).says("sends no token without TLS");
    refused(&["--token-file", "empty", "--insecure"]).says("empty holds no token");
    refused(&["--tls-cert", "empty", "--tls-key", "server.key"]).says("holds no certificate");
    refused(&["--tls-cert", "server.crt", "--tls-key", "other.key"]).says("cannot use the key");
    refused(&["--client-ca", "ca.crt"]).says("--tls-cert");
}

#[test]
fn the_kubeconfig_has_the_credentials_that_the_options_ask_for() {
    let print =
        |url, options: &[&str]| run(&[&["serve", "--print-kubeconfig", url], options].concat(), "");
    let parse = |url, options| {
        serde_saphyr::from_str::<serde_json::Value>(&print(url, options).exits(0).text()).unwrap()
    };

    let mutual = parse("https://a:1/x", &["--kubeconfig-dir", "/a: #b"]);
    let cluster = json!({"server": "https://a:1/x", "certificate-authority": "/a: #b/ca.crt"});
    let user =
        json!({"client-certificate": "/a: #b/client.crt", "client-key": "/a: #b/client.key"});
    assert_eq!((&mutual["clusters"][0]["cluster"], &mutual["users"][0]["user"]), (&cluster, &user));
    let token = parse("https://a", &["--token-file", "t"]);
    assert_eq!(token["users"][0]["user"], json!({"tokenFile": "/etc/kubernetes/audit/token"}));
    assert_eq!(parse("http://127.0.0.1:9880", &[])["users"][0]["user"], json!({}));
    print("http://a", &["--token-file", "t"]).exits(2).says("use https://");
    print("a:9880", &[]).exits(2).says("is no URL");
}
