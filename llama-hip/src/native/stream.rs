//! A connection of ours, as ggml's RPC back end uses it: straight from and into its own buffers.
//!
//! The other end may stay silent for any time, so the registry is free while a call waits.

use std::ffi::c_void;
use std::io::{ErrorKind, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::slice;

use ggml_hip_sys::raw::rpc_bindings::lh_stream;
use socket2::SockRef;

use super::locks;

/// The connection stays open until the result's `close` is called.
pub(super) fn into_raw(stream: TcpStream) -> lh_stream {
    lh_stream {
        data: Box::into_raw(Box::new(stream)).cast(),
        send: Some(send),
        receive: Some(receive),
        close: Some(close),
    }
}

unsafe extern "C" fn send(data: *mut c_void, bytes: *const c_void, size: usize) -> bool {
    // SAFETY: ggml passes the `data` of an open stream, and `size` bytes that last for this call.
    let (mut stream, bytes) = unsafe {
        let bytes = slice::from_raw_parts(bytes.cast::<u8>(), size);
        (&*data.cast::<TcpStream>(), bytes)
    };
    locks::calling_back(|| stream.write_all(bytes).is_ok())
}

unsafe extern "C" fn receive(data: *mut c_void, bytes: *mut c_void, size: usize) -> bool {
    // SAFETY: ggml passes the `data` of an open stream, and `size` bytes of room that nothing else uses.
    let (stream, mut room) = unsafe {
        let room = slice::from_raw_parts_mut(bytes.cast::<MaybeUninit<u8>>(), size);
        (SockRef::from(&*data.cast::<TcpStream>()), room)
    };
    locks::calling_back(move || {
        while !room.is_empty() {
            match stream.recv(room) {
                Ok(count @ 1..) => room = &mut room[count..],
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                _ => return false,
            }
        }
        true
    })
}

unsafe extern "C" fn close(data: *mut c_void) {
    // SAFETY: `into_raw` made this from a box, and ggml closes a stream once.
    drop(unsafe { Box::from_raw(data.cast::<TcpStream>()) });
}
