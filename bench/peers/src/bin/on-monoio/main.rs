//! The TCP workloads on monoio's io_uring driver. Its tasks never leave a thread, so it has one worker.

mod net;
#[path = "../../async_sockets.rs"]
mod sockets;

use kit::{Args, Transport};
use monoio::{IoUringDriver, RuntimeBuilder};

fn main() {
    let args = Args::start();
    if !args.workload.uses_streams() || args.net != Transport::Tcp {
        args.unsupported();
    }
    if args.workers > 1 {
        kit::unavailable("takes one worker");
    }
    let refused = |error| format!("io_uring_setup: {error}");
    let mut ring = monoio_ring::IoUring::builder();
    ring.setup_single_issuer().setup_coop_taskrun();
    let builder = RuntimeBuilder::<IoUringDriver>::new().with_entries(4096).uring_builder(ring);
    if args.timeout {
        let runtime = builder.enable_timer().build().map_err(refused);
        runtime.unwrap_or_else(|why| kit::unavailable(why)).block_on(sockets::run(args));
    } else {
        let runtime = builder.build().map_err(refused);
        runtime.unwrap_or_else(|why| kit::unavailable(why)).block_on(sockets::run(args));
    }
}
