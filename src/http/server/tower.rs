//! A tower service as a handler.

use std::future::poll_fn;
use std::io::{self, Write};
use std::pin::pin;
use std::task::{self, Poll, Waker};

use bytes::Buf;
use tower_service::Service;

use crate::block_on_context;
use crate::http::body::{Body, BoxError};
use crate::http::handler::{Handler, Result};
use crate::http::request::Request;
use crate::http::writer::ResponseWriter;

pub(super) struct TowerHandler<S>(pub(super) S);

impl<S, B> Handler for TowerHandler<S>
where
    S: Service<http::Request<Body>, Response = http::Response<B>> + Clone + Send + Sync + 'static,
    S::Error: Into<BoxError>,
    B: http_body::Body<Error: Into<BoxError>>,
{
    fn serve_http(&self, writer: &mut ResponseWriter, request: &mut Request) -> Result<()> {
        let (context, mut service) = (request.context().clone(), self.0.clone());
        let mut converted =
            http::Request::from_parts(request.parts.clone(), std::mem::take(&mut request.body));
        converted.extensions_mut().insert(context.clone());
        converted.extensions_mut().insert(request.remote_addr());
        let response = block_on_context(&context, async {
            poll_fn(|context| service.poll_ready(context)).await?;
            service.call(converted).await
        });
        let (parts, body) = response?.map_err(Into::into)?.into_parts();
        writer.set_status(parts.status);
        *writer.headers_mut() = parts.headers;

        let mut body = pin!(body);
        loop {
            // A stream may poll the request's body, which blocks rather than return `Pending`.
            if body.size_hint().exact().is_none() {
                writer.flush()?;
            }
            let frame =
                match body.as_mut().poll_frame(&mut task::Context::from_waker(Waker::noop())) {
                    Poll::Ready(frame) => frame,
                    Poll::Pending => {
                        writer.flush()?;
                        block_on_context(
                            &context,
                            poll_fn(|context| body.as_mut().poll_frame(context)),
                        )?
                    }
                };
            let Some(frame) = frame else { return Ok(()) };
            match frame.map_err(Into::into)?.into_data() {
                Ok(data) => _ = io::copy(&mut data.reader(), writer)?,
                Err(frame) => {
                    writer.trailers_mut().extend(frame.into_trailers().unwrap_or_default())
                }
            }
        }
    }
}
