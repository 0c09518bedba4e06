//! How a task reaches its host, and which user it becomes there.

use quorate_base::error::Error;
use quorate_fleet::{ConnectionManager, ConnectionParams};
use quorate_modules::ModuleContext;
use quorate_remote::{Become, Connection, LoginError, Shell};

pub struct TaskConnection<'a> {
    pub fleet: &'a ConnectionManager,
    pub route: ConnectionParams,
    pub identity: Become,
}

/// Why a module gave no result.
pub enum TaskError {
    Failed(Error),
    Unreachable(Error),
}

impl From<Error> for TaskError {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl TaskError {
    pub fn into_error(self) -> Error {
        let (Self::Failed(error) | Self::Unreachable(error)) = self;
        error
    }
}

impl TaskConnection<'_> {
    /// Gives a call its connection and shell.
    pub async fn attach(&self, call: &mut ModuleContext) -> Result<(), TaskError> {
        let (connection, shell) = self.open().await?;
        // Only a local task starts in the playbook's folder.
        call.directory.take_if(|_| !connection.is_local());
        (call.connection, call.shell) = (Some(connection), Some(shell));
        Ok(())
    }

    /// As in Ansible, a refused login counts as unreachable, and a refused `become` as a failure.
    pub async fn open(&self) -> Result<(Connection, Shell), TaskError> {
        let connection = self.fleet.connect(&self.route).await.map_err(|error| {
            // A task that ignores this, or waits for the host, deserves a new attempt next time.
            self.close();
            TaskError::Unreachable(error.into())
        })?;
        let shell = connection.task_shell(&self.identity).await.map_err(|error| match error {
            LoginError::Unreachable(error) => TaskError::Unreachable(error),
            LoginError::Rejected(error) => TaskError::Failed(error),
        })?;
        Ok((connection, shell))
    }

    pub fn close(&self) {
        self.fleet.disconnect(&self.route);
    }
}
