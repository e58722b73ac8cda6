//! The server under test.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{self, Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use kit::os;

/// How long a server has to start, and to answer.
pub const SERVER_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    child: Child,
    addr: SocketAddr,
}

impl Server {
    /// Starts `command` on the first core, and moves this process to the second.
    /// Both Go and greenstd take one core to mean one worker. With `shares_cores`, both processes
    /// run on both cores.
    pub fn start(
        command: &[String],
        backend: SocketAddr,
        shares_cores: bool,
    ) -> io::Result<Server> {
        let &[theirs, ours, ..] = os::list_cores().as_slice() else {
            kit::unavailable("needs 2 cores");
        };
        let addr = TcpListener::bind(kit::LOOPBACK)?.local_addr()?;
        let fill = |word: &String| {
            word.replace("{addr}", &addr.to_string()).replace("{backend}", &backend.to_string())
        };
        let mut launch = Command::new(&command[0]);
        launch.args(command[1..].iter().map(fill)).stdout(Stdio::null());
        let cores = [theirs, ours];
        let (server_cores, client_cores) =
            if shares_cores { (&cores[..], &cores[..]) } else { cores.split_at(1) };
        let child = os::pin_command(&mut launch, server_cores).spawn()?;
        os::set_affinity(client_cores)?;
        Ok(Server { child, addr })
    }

    /// Connects, once the server listens. If it has exited instead, so does this process, alike.
    pub fn connect(&mut self) -> io::Result<TcpStream> {
        let began = Instant::now();
        loop {
            match TcpStream::connect(self.addr) {
                Err(error)
                    if error.kind() == ErrorKind::ConnectionRefused
                        && began.elapsed() < SERVER_TIMEOUT => {}
                result => return prepare(result?),
            }
            if let Some(status) = self.child.try_wait()? {
                process::exit(status.code().filter(|&code| code != 0).unwrap_or(1));
            }
            thread::sleep(Duration::from_millis(2));
        }
    }

    pub fn get_cpu_time(&self) -> Duration {
        os::get_cpu_time(self.child.id())
    }

    pub fn get_memory_usage(&self) -> f64 {
        os::get_memory_usage(self.child.id())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// Turns Nagle's algorithm off, and makes a server that never answers an error.
pub fn prepare(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SERVER_TIMEOUT))?;
    Ok(stream)
}
