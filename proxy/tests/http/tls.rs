//! TLS and HTTP/2, with hyper on both sides of the proxy.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::{Body, Frame, Incoming};
use hyper::{Request, Response};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::server::WebPkiClientVerifier;
use rustls::server::danger::ClientCertVerifier;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio_rustls::TlsAcceptor;

use crate::support::*;

/// A private CA, with its certificate in a file.
pub(super) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    pub(super) path: String,
}

impl Authority {
    pub(super) fn new(logs: &Logs) -> Self {
        let (mut params, name) = (CertificateParams::default(), mcpblame_store::random_hex(4));
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name.clone());
        let issuer = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
        let path = logs.beside(&name).display().to_string();
        std::fs::write(&path, issuer.pem()).unwrap();
        Self { issuer, path }
    }

    fn issue(&self, name: &str) -> (rcgen::Certificate, KeyPair) {
        let (key, params) =
            (KeyPair::generate().unwrap(), CertificateParams::new([name.to_owned()]));
        (params.unwrap().signed_by(&key, &self.issuer).unwrap(), key)
    }

    fn acceptor(&self, name: &str, protocol: &str) -> TlsAcceptor {
        self.acceptor_for(WebPkiClientVerifier::no_client_auth(), name, protocol)
    }

    fn acceptor_for(
        &self,
        clients: Arc<dyn ClientCertVerifier>,
        name: &str,
        protocol: &str,
    ) -> TlsAcceptor {
        let (certificate, key) = self.issue(name);
        let chain = vec![certificate.der().clone()];
        #[allow(deprecated)]
        let builder = rustls::ServerConfig::builder().with_client_cert_verifier(clients);
        let mut config =
            builder.with_single_cert(chain, key.serialize_der().try_into().unwrap()).unwrap();
        config.alpn_protocols = vec![protocol.into()];
        Arc::new(config).into()
    }
}

struct Streamed(mpsc::Receiver<String>);

impl Body for Streamed {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        self.0.poll_recv(context).map(|text| Some(Ok(Frame::data(text?.into()))))
    }
}

type Arrival = (Request<Bytes>, mpsc::Sender<String>);

/// Answers each request with the head of an event stream, and hands both to the test.
async fn serve(tls: Option<TlsAcceptor>) -> (u16, mpsc::Receiver<Arrival>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (port, (arrivals, arrived)) = (listener.local_addr().unwrap().port(), mpsc::channel(256));
    let service = hyper::service::service_fn(move |request: Request<Incoming>| {
        let arrivals = arrivals.clone();
        async move {
            let ((head, body), (events, stream)) = (request.into_parts(), mpsc::channel(1));
            arrivals
                .send((Request::from_parts(head, body.collect().await.unwrap().to_bytes()), events))
                .await
                .unwrap();
            Response::builder().header("content-type", "text/event-stream").body(Streamed(stream))
        }
    });
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let (tls, service, mut server) =
                (tls.clone(), service.clone(), auto::Builder::new(TokioExecutor::new()));
            server.http2().max_concurrent_streams(100);
            tokio::spawn(async move {
                match tls {
                    Some(tls) => {
                        server
                            .serve_connection(TokioIo::new(tls.accept(socket).await?), service)
                            .await
                    }
                    None => server.serve_connection(TokioIo::new(socket), service).await,
                }
            });
        }
    });
    (port, arrived)
}

async fn send(proxy: &Proxy, is_http2: bool, id: usize) -> Response<Incoming> {
    use hyper::client::conn::{http1, http2};
    let socket = TokioIo::new(TcpStream::connect(&proxy.address).await.unwrap());
    let request = Request::post(if is_http2 { "http://localhost:1/mcp?q" } else { "/mcp?q" });
    let body = Full::new(Bytes::from(call(id)));
    let response = async {
        if is_http2 {
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), socket).await?;
            tokio::spawn(connection);
            sender
                .send_request(
                    request.header("cookie", "a=1").header("cookie", "b=2").body(body).unwrap(),
                )
                .await
        } else {
            let (mut sender, connection) = http1::handshake(socket).await?;
            tokio::spawn(connection);
            sender
                .send_request(
                    request
                        .header("host", "localhost:1")
                        .header("cookie", "a=1; b=2")
                        .body(body)
                        .unwrap(),
                )
                .await
        }
    };
    tokio::time::timeout(TIMEOUT, response).await.unwrap().unwrap()
}

#[tokio::test]
#[cfg(unix)]
async fn every_pair_of_http_versions_streams_with_and_without_tls() {
    let scratch = Logs::new();
    let authority = Authority::new(&scratch);
    for (scheme, protocol, flag) in [
        ("https", "h2", "auto"),
        ("https", "http/1.1", "auto"),
        ("http", "h2", "2"),
        ("http", "http/1.1", "auto"),
    ] {
        let (port, mut arrived) =
            serve((scheme == "https").then(|| authority.acceptor("localhost", protocol))).await;
        let url = format!("{scheme}://localhost:{port}");
        let mut proxy =
            Proxy::to(&url, &["--upstream-http", flag], &[("SSL_CERT_FILE", &authority.path)]);
        for is_http2 in [false, true] {
            // The head comes while the body is still empty.
            let mut body = send(&proxy, is_http2, 1).await.into_body();
            let (request, events) = arrived.recv().await.unwrap();
            assert_eq!(request.version() == hyper::Version::HTTP_2, protocol == "h2");
            assert_eq!(
                (request.uri().path_and_query().unwrap().as_str(), &request.body()[..]),
                ("/mcp?q", call(1).as_bytes())
            );
            let host = request
                .uri()
                .authority()
                .map(|it| it.as_str())
                .or_else(|| request.headers()["host"].to_str().ok());
            assert_eq!(host, Some("localhost:1"));
            assert!(protocol == "h2" || request.headers()["cookie"] == "a=1; b=2");

            let event = format!("data: {}\n\n", ok(1));
            events.send(event.clone()).await.unwrap();
            assert_eq!(body.frame().await.unwrap().unwrap().into_data().unwrap(), event);
            drop(body);
            tokio::time::timeout(TIMEOUT, events.closed())
                .await
                .expect("the upstream sees the client leave");
        }
        tokio::task::spawn_blocking(move || {
            proxy.stop();
            assert_eq!(proxy.logs.calls("outcome"), ["ok"; 2]);
        })
        .await
        .unwrap();
    }
}

#[tokio::test]
async fn more_streams_than_one_http2_connection_allows_do_not_queue() {
    let (port, _arrived) = serve(None).await;
    let proxy = Proxy::to(&format!("http://127.0.0.1:{port}"), &["--upstream-http", "2"], &[]);
    let mut open = Vec::new();
    for id in 0..120 {
        open.push(send(&proxy, false, id).await);
    }
    assert!(open.iter().all(|response| response.status() == 200));
}

#[tokio::test]
#[cfg(unix)]
async fn a_certificate_that_cannot_be_trusted_is_named_as_the_cause() {
    let scratch = Logs::new();
    let [ours, another] = [(); 2].map(|()| Authority::new(&scratch));
    for (name, trusted, cause) in
        [("localhost", &another, "SSL_CERT_FILE"), ("other.example", &ours, "not valid for name")]
    {
        let (port, _arrived) = serve(Some(ours.acceptor(name, "h2"))).await;
        let proxy = Proxy::to(
            &format!("https://localhost:{port}"),
            &[],
            &[("SSL_CERT_FILE", &trusted.path)],
        );
        let response = send(&proxy, false, 1).await;
        assert_eq!(response.status(), 502);
        assert_has(&text(&response.collect().await.unwrap().to_bytes()), &["certificate", cause]);
    }
}

#[cfg(unix)]
#[tokio::test]
async fn a_client_certificate_is_shown_and_a_new_one_is_read_on_sighup() {
    let scratch = Logs::new();
    let [ours, another] = [(); 2].map(|()| Authority::new(&scratch));
    let mut roots = rustls::RootCertStore::empty();
    roots.add(ours.issuer.der().clone()).unwrap();
    #[allow(deprecated)]
    let clients = WebPkiClientVerifier::builder(roots.into()).build().unwrap();
    let write_identity = |authority: &Authority| {
        let (certificate, key) = authority.issue("agent");
        scratch.write("client.pem", certificate.pem() + &key.serialize_pem()).display().to_string()
    };
    for protocol in ["h2", "http/1.1"] {
        let (port, _arrived) =
            serve(Some(ours.acceptor_for(clients.clone(), "localhost", protocol))).await;
        let (url, trust) = (format!("https://localhost:{port}"), [("SSL_CERT_FILE", &*ours.path)]);
        let mut proxies = [&[][..], &["--client-cert", &write_identity(&another)]]
            .map(|flags| Proxy::to(&url, flags, &trust));
        for proxy in &proxies {
            let body = send(proxy, false, 1).await.collect().await.unwrap().to_bytes();
            assert_has(&text(&body), &["--client-cert"]);
        }
        write_identity(&ours);
        proxies[1].process.signal(nix::sys::signal::Signal::SIGHUP);
        wait_until("it has read the file", || proxies[1].process.stderr().contains("reloaded"));
        assert_eq!(send(&proxies[1], false, 2).await.status(), 200);
        proxies[0].stop();
        assert_eq!(proxies[0].logs.calls("flags"), ["[proxy_error,proxy_fault]"]);
    }
}

#[test]
fn a_client_certificate_that_cannot_be_used_is_named_at_the_start() {
    let scratch = Logs::new();
    let authority = Authority::new(&scratch);
    let [(certificate, _), (_, other_key)] = [(); 2].map(|()| authority.issue("agent"));
    scratch.write("client.pem", certificate.pem());
    scratch.write("other.key", other_key.serialize_pem());
    for (flags, cause) in [
        ("--client-cert gone.pem", "cannot read gone.pem"),
        ("--client-cert other.key", "other.key holds no certificate"),
        ("--client-cert client.pem", "client.pem holds no unencrypted private key"),
        ("--client-cert client.pem --client-key other.key", "does not fit client.pem"),
        ("--client-key other.key", "needs --client-cert"),
    ] {
        let mut command =
            Proxy::command(&scratch, "https://localhost:1", &Vec::from_iter(flags.split(' ')));
        let ran = run(command.current_dir(&scratch.path), "");
        assert_eq!(ran.code(), 2);
        assert_has(&ran.stderr, &[cause]);
    }
}
