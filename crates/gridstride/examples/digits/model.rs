//! Two convolutions, and an LSTM that reads their columns in both directions.

use gridstride::array::Result;
use gridstride::nn::{self, ConvOptions, PoolOptions, RecurrentOptions, RecurrentWeights};
use gridstride::random::Generator;
use gridstride::{Array, DType, Stream};

use super::pictures::SIZE;

const CHANNELS: [usize; 3] = [1, 16, 32];
const HIDDEN: usize = 48;
/// Class 10 is the blank.
pub const BLANK: usize = 10;

pub struct Model {
    /// Each layer has a weight and a bias.
    convolutions: Vec<[Array; 2]>,
    recurrent: Vec<RecurrentWeights>,
    head: [Array; 2],
    pub parameters: Vec<(String, Array)>,
}

impl Model {
    pub fn new(stream: &Stream) -> Result<Self> {
        let (random, mut parameters) = (Generator::new(1), Vec::new());
        let mut layer = |name: String, shape: &[usize]| -> Result<[Array; 2]> {
            let bound = (3.0 / shape[1..].iter().product::<usize>() as f64).sqrt();
            let weight = random.uniform(stream, shape, -bound, bound, DType::F32)?.with_grad()?;
            let bias = Array::zeros(stream, &shape[..1], DType::F32)?.with_grad()?;
            parameters.extend([
                (format!("{name}.weight"), weight.clone()),
                (format!("{name}.bias"), bias.clone()),
            ]);
            Ok([weight, bias])
        };
        let (mut convolutions, mut recurrent) = (Vec::new(), Vec::new());
        for k in 0..2 {
            convolutions.push(layer(format!("conv{k}"), &[CHANNELS[k + 1], CHANNELS[k], 3, 3])?);
            let [input, first] =
                layer(format!("lstm{k}.input"), &[4 * HIDDEN, CHANNELS[2] * SIZE[0] / 4])?;
            let [hidden, second] = layer(format!("lstm{k}.hidden"), &[4 * HIDDEN, HIDDEN])?;
            recurrent.push(RecurrentWeights { input, hidden, biases: Some([first, second]) });
        }
        let head = layer("head".to_owned(), &[BLANK + 1, 2 * HIDDEN])?;
        Ok(Self { convolutions, recurrent, head, parameters })
    }

    /// Logits for (frames, items, classes), from pictures that are (items, 1, rows, columns).
    pub fn logits(&self, pictures: &Array) -> Result<Array> {
        let mut x = pictures.clone();
        for ([weight, bias], window) in self.convolutions.iter().zip([[2, 2], [2, 1]]) {
            x = nn::conv(&x, weight, Some(bias), ConvOptions::default().same_padding())?;
            x = nn::relu(&nn::max_pool(&x, &window, PoolOptions::default())?)?;
        }
        let (items, frames) = (x.shape()[0] as isize, x.shape()[3] as isize);
        let columns = x.permute_dims(&[3, 0, 1, 2])?.reshape(&[frames, items, -1])?;
        let (read, _) = nn::lstm(
            &columns,
            &self.recurrent,
            None,
            RecurrentOptions::default().bidirectional(true),
        )?;
        nn::linear(&read, &self.head[0], Some(&self.head[1]))
    }
}
