"""The Flower side of `fleet_flower.py`, for an interpreter that has flwr and torch.

python flower_peer.py server PORT CLIENTS ROUNDS | client PORT NAMES.npz
"""

import sys

import flwr
import numpy as np


def client(port, path):
    import torch

    torch.set_num_threads(1)
    tokens, labels = (torch.from_numpy(array.astype(np.int64)) for array in np.load(path).values())
    layers = torch.nn.ModuleList(
        [torch.nn.Embedding(128, 32), torch.nn.LSTM(32, 128, batch_first=True), torch.nn.Linear(128, 3)]
    )

    class Client(flwr.client.NumPyClient):
        def get_parameters(self, config):
            return [each.detach().numpy() for each in layers.parameters()]

        def fit(self, parameters, config):
            layers.load_state_dict(dict(zip(layers.state_dict(), map(torch.tensor, parameters), strict=True)))
            optimiser = torch.optim.Adam(layers.parameters(), 1e-3)
            for rows in torch.randperm(len(labels)).split(100):
                optimiser.zero_grad()
                logits = layers[2](layers[1](layers[0](tokens[rows]))[1][0][0])
                torch.nn.functional.cross_entropy(logits, labels[rows]).backward()
                optimiser.step()
            return self.get_parameters(config), len(labels), {}

    flwr.client.start_client(server_address=f"127.0.0.1:{port}", client=Client().to_client(), max_retries=99)


def server(port, clients, rounds):
    strategy = flwr.server.strategy.FedAvg(
        fraction_evaluate=0, min_fit_clients=int(clients), min_available_clients=int(clients)
    )
    flwr.server.start_server(
        server_address=f"127.0.0.1:{port}", config=flwr.server.ServerConfig(int(rounds)), strategy=strategy
    )


if __name__ == "__main__":
    {"client": client, "server": server}[sys.argv[1]](*sys.argv[2:])
