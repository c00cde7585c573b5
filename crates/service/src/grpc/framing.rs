//! Follows gRPC's length prefixes through a stream that is cut anywhere.

const PREFIX_BYTES: usize = 5;

#[derive(Default)]
pub(super) struct Framing {
    prefix: [u8; PREFIX_BYTES],
    prefix_read: usize,
    pub(super) message_left: usize,
}

impl Framing {
    pub(super) fn largest_announced(&mut self, mut data: &[u8]) -> u32 {
        let mut largest = 0;
        loop {
            let skipped = self.message_left.min(data.len());
            self.message_left -= skipped;
            let Some((&byte, rest)) = data[skipped..].split_first() else {
                return largest;
            };
            data = rest;
            self.prefix[self.prefix_read] = byte;
            self.prefix_read = (self.prefix_read + 1) % PREFIX_BYTES;
            if self.prefix_read == 0 {
                let [_compressed, length @ ..] = self.prefix;
                let length = u32::from_be_bytes(length);
                self.message_left = length as usize;
                largest = largest.max(length);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prefixes_are_found_wherever_the_stream_is_cut() {
        let message =
            |length: u32| [&[0][..], &length.to_be_bytes(), &vec![0xff; length as usize]].concat();
        let stream = [message(3), message(0), message(300), message(7)].concat();
        for size in 1..stream.len() {
            let mut framing = Framing::default();
            assert_eq!(
                stream.chunks(size).map(|data| framing.largest_announced(data)).max(),
                Some(300)
            );
        }
    }
}
