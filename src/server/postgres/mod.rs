pub(super) async fn serve(_: &super::Server, _: tokio::net::TcpListener) {}
