//! Decodes an answer while it arrives, so that it is never in memory whole.

use std::error::Error;
use std::io::{self, BufReader, Read};

use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, Limited};
use hyper::body::Body;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tower::BoxError;

/// What a decoder reads from. JSON is read a byte at a time, which is fast only with the buffer's own type.
pub type Reader = BufReader<Chunks>;

/// For an answer that has arrived already.
pub fn whole(answer: Bytes) -> Reader {
    BufReader::new(Chunks { chunks: mpsc::channel(1).1, current: answer })
}

/// `decode` runs on a thread of its own, and sees the end of its input as soon as this future is dropped.
pub async fn decode<T: Send + 'static>(
    mut body: Limited<impl Body<Data = Bytes, Error: Error + Send + Sync + 'static> + Unpin>,
    decode: impl FnOnce(Reader) -> T + Send + 'static,
) -> Result<T, BoxError> {
    let (sender, chunks) = mpsc::channel(2);
    let decoded = spawn_blocking(move || decode(BufReader::new(Chunks { chunks, current: Bytes::new() })));
    while let Some(frame) = body.frame().await {
        let Ok(chunk) = frame?.into_data() else { continue };
        if sender.send(chunk).await.is_err() {
            break;
        }
    }
    drop(sender);
    Ok(decoded.await?)
}

/// tokio-util's `SyncIoBridge` would leave the thread waiting for a server that has stalled, past the deadline.
pub struct Chunks {
    chunks: mpsc::Receiver<Bytes>,
    current: Bytes,
}

impl Read for Chunks {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.current.is_empty() {
            let Some(next) = self.chunks.blocking_recv() else { return Ok(0) };
            self.current = next;
        }
        (&mut self.current).reader().read(buffer)
    }
}

#[cfg(test)]
mod tests {
    use futures::{StreamExt, stream};
    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    fn frames(texts: &[&'static str]) -> Vec<io::Result<Frame<Bytes>>> {
        texts.iter().map(|text| Ok(Frame::data(Bytes::from(*text)))).collect()
    }

    #[tokio::test]
    async fn the_decoder_gets_each_piece_before_the_answer_has_ended() {
        let endless = stream::iter(frames(&["[1,", "", "2]"])).chain(stream::repeat_with(|| frames(&[" "]).remove(0)));
        let first = |reader| serde_json::Deserializer::from_reader(reader).into_iter::<Vec<u8>>().next();
        assert_eq!(
            decode(Limited::new(StreamBody::new(endless), usize::MAX), first).await.unwrap().unwrap().unwrap(),
            [1, 2]
        );
    }

    #[tokio::test]
    async fn an_answer_that_breaks_off_is_an_error() {
        let broken = stream::iter(frames(&["12"]).into_iter().chain([Err(io::Error::other("reset"))]));
        assert!(decode(Limited::new(StreamBody::new(broken), 9), serde_json::from_reader::<_, u32>).await.is_err());
    }
}
