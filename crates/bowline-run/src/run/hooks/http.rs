//! A hook that sends one request.

use std::collections::BTreeMap;
use std::error::Error;

use bowline_core::{Diagnostic, ErrorCode};
use bowline_net::{Network, Proxy, Tls, status_class, transport_class, transport_hint};
use reqwest::redirect::Policy;

use crate::context::Context;

const MAX_REPLY_BYTES: usize = 64 << 10;
const MAX_REDIRECTS: usize = 10;
const SHOWN_CHARS: usize = 300;

pub(crate) async fn send(
    context: &Context,
    url: &str,
    method: &str,
    headers: &BTreeMap<String, String>,
    body: Option<&str>,
) -> Result<(), Diagnostic> {
    let network = Network::new(&context.environment);
    // The client says what is wrong with a URL that is not one.
    let proxy = url.parse().map_or(Ok(None), |url| network.proxy_for(&url))?;
    let outcome = exchange(context, &network, url, method, headers, body).await;
    outcome.map_err(|error| proxy.iter().map(Proxy::note).fold(error, Diagnostic::with_note))
}

async fn exchange(
    context: &Context,
    network: &Network,
    url: &str,
    method: &str,
    headers: &BTreeMap<String, String>,
    body: Option<&str>,
) -> Result<(), Diagnostic> {
    // Any header may be a credential, so a redirect is followed only within the origin.
    let redirects = Policy::custom(|attempt| {
        let stays = attempt.previous().first().is_some_and(|first| first.origin() == attempt.url().origin());
        if stays && attempt.previous().len() <= MAX_REDIRECTS {
            attempt.follow()
        } else {
            attempt.error("it redirects to another host, or too often")
        }
    });
    let builder = network.client_builder(&Tls::default(), &context.limits)?;
    let client = builder.redirect(redirects).build().map_err(failure)?;
    let method = method.parse().map_err(|_| {
        Diagnostic::coded(ErrorCode::InvalidStack, format!("`{method}` is not an HTTP method"))
    })?;
    let request = headers
        .iter()
        .fold(client.request(method, url), |request, (name, value)| request.header(name, value));
    let mut reply = body
        .into_iter()
        .fold(request, |request, body| request.body(body.to_owned()))
        .send()
        .await
        .map_err(failure)?;

    let status = reply.status();
    if status.as_u16() < 400 {
        return Ok(());
    }
    let mut text = Vec::new();
    while text.len() < MAX_REPLY_BYTES
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        text.extend_from_slice(&chunk);
    }
    let class = status_class(status.as_u16());
    let error =
        Diagnostic::coded(ErrorCode::HookFailed, format!("the server answered {status}")).with_class(class);
    let text = String::from_utf8_lossy(&text);
    Err(text
        .lines()
        .map(str::trim)
        .filter(|line| (1..=SHOWN_CHARS).contains(&line.len()))
        .take(3)
        .fold(error, Diagnostic::with_note))
}

/// Leaves out the URL, since that of a chat webhook is itself the credential.
fn failure(error: reqwest::Error) -> Diagnostic {
    let class = transport_class(&error);
    let hint = transport_hint(&error);
    let error = error.without_url();
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source())
        .last()
        .map(ToString::to_string);
    let failure = Diagnostic::coded(ErrorCode::HookFailed, "the request failed")
        .with_class(class)
        .with_cause(cause.unwrap_or_default());
    hint.into_iter().fold(failure, Diagnostic::with_hint)
}
