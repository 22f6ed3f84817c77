import android.content.res.AssetFileDescriptor;
import android.os.ParcelFileDescriptor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import java.util.stream.LongStream;
import org.vkq.Assets;
import org.vkq.Dtype;
import org.vkq.Instance;
import org.vkq.Model;
import org.vkq.Tensor;
import org.vkq.VkqException;

/** Decode DESCRIPTOR OFFSET SIZE TOKEN...: prints the next four tokens, found in three ways. */
public class Decode {
  static long next(Instance decoder, long first, long... tokens) {
    long[] positions = LongStream.range(first, first + tokens.length).toArray();
    Tensor[] inputs = {Tensor.of(tokens, 1, tokens.length), Tensor.of(positions, tokens.length)};
    return decoder.run("top_logits", inputs)[1].toLongs()[0];
  }

  static void printContinuation(Instance decoder, int position, long token) {
    long[] tokens = {token, 0, 0, 0};
    for (int i = 1; i < tokens.length; i++) {
      tokens[i] = next(decoder, position + i - 1, tokens[i - 1]);
    }
    System.out.println(Arrays.toString(tokens));
  }

  static void expectFailure(Class<?> type, String cause, Runnable work) {
    try {
      work.run();
    } catch (RuntimeException error) {
      assert type.isInstance(error) && error.getMessage().contains(cause) : error;
      return;
    }
    throw new AssertionError("no failure with " + cause);
  }

  public static void main(String[] words) {
    long[] numbers = Arrays.stream(words).mapToLong(Long::parseLong).toArray();
    long[] prompt = Arrays.copyOfRange(numbers, 3, numbers.length);
    ParcelFileDescriptor apk = new ParcelFileDescriptor((int) numbers[0]);
    Instance decoder;
    try (Model model = Assets.load(new AssetFileDescriptor(apk, numbers[1], numbers[2]))) {
      assert model.getMethods().contains("forward");
      decoder = model.newInstance();
    }
    assert decoder.run("get_kind")[0].toText().equals("decoder");
    assert decoder.run("get_max_context_len")[0].toLongs()[0] == 16;

    long first = next(decoder, 0, prompt);
    byte[] saved = decoder.save();
    try (Instance copy = decoder.copy()) {
      printContinuation(decoder, prompt.length, first);
      printContinuation(copy, prompt.length, first);
    }
    decoder.reset();
    expectFailure(VkqException.class, "position 3 follows nothing", () -> next(decoder, 3, 7));
    decoder.restore(saved);
    printContinuation(decoder, prompt.length, first);

    Tensor floats = Tensor.of(new float[1], 1, 1);
    expectFailure(IllegalArgumentException.class, "INT64", () -> decoder.forward(floats, floats));
    expectFailure(VkqException.class, "no saved state", () -> decoder.restore(new byte[0]));
    expectFailure(VkqException.class, "\ud83d\ude00: no such", () -> Model.load("\ud83d\ude00"));
    ByteBuffer bytes = ByteBuffer.allocateDirect(4);
    expectFailure(
        IllegalArgumentException.class, "nativeOrder", () -> new Tensor(Dtype.FLOAT32, bytes, 1));
    bytes.order(ByteOrder.nativeOrder()).putFloat(0, 1.5f);
    assert new Tensor(Dtype.FLOAT32, bytes, 1).toFloats()[0] == 1.5f;
    decoder.close();
    decoder.cancel();
    expectFailure(IllegalStateException.class, "closed", decoder::reset);
  }
}
