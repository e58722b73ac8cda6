//! The workloads on tokio: `current_thread` for one worker, and only the drivers that one needs.

mod net;
#[macro_use]
#[path = "../../async_sockets.rs"]
mod sockets;
mod workloads;

use kit::{Args, Workload};
use tokio::runtime::Builder;

fn main() {
    let args = Args::start();
    let mut builder = match args.workers {
        1 => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    builder.worker_threads(args.workers);
    if args.workload.uses_streams() || args.workload == Workload::Udp {
        builder.enable_io();
    }
    if args.timeout || matches!(args.workload, Workload::Sleep | Workload::Park) {
        builder.enable_time();
    }
    builder.build().expect("runtime").block_on(async {
        if args.workload.uses_streams() {
            sockets::run(args).await;
        } else {
            net::join(workloads::start(args)).await;
        }
    });
}
