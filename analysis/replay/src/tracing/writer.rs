//! Takes the chunks of all ranks up the tree to rank 0. No rank holds more than its own and one of another rank.

use popmeter_transport::{BinomialTree, Outcome, Transport};

pub struct TraceWriter<'a> {
    tree: BinomialTree<'a>,
    /// On rank 0, this takes the bytes of the file.
    sink: &'a mut dyn FnMut(&[u8]),
}

impl<'a> TraceWriter<'a> {
    pub fn new(transport: &'a dyn Transport, sink: &'a mut dyn FnMut(&[u8])) -> Self {
        Self { tree: BinomialTree::new(transport), sink }
    }

    /// Writes a chunk of each rank. All ranks must call this.
    pub async fn write_of_each_rank(&mut self, own: &[u8]) -> Outcome<()> {
        let mut status = self.pass_on(own).await;
        for child in self.tree.children().to_vec() {
            while let Some(chunk) = self.tree.receive_next::<Vec<u8>>(child.start).await? {
                status = match (status, chunk) {
                    (Ok(()), Ok(chunk)) => self.pass_on(&chunk).await,
                    (Err(failure), _) | (_, Err(failure)) => Err(failure),
                };
            }
        }
        if let Some(parent) = self.tree.parent() {
            self.tree.send_end(parent).await?;
        }
        self.tree.allreduce(status, |all, other| *all = all.clone().and(other)).await?
    }

    async fn pass_on(&mut self, chunk: &[u8]) -> Outcome<()> {
        match self.tree.parent() {
            Some(parent) => self.tree.send(parent, Ok(&chunk)).await,
            None => {
                (self.sink)(chunk);
                Ok(())
            }
        }
    }
}
