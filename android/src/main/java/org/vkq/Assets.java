package org.vkq;

import android.content.res.AssetFileDescriptor;

/** Loads files where they lie in an APK. They must be stored uncompressed. */
public final class Assets {
  private Assets() {}

  /** The asset may be closed afterwards. */
  public static Model load(AssetFileDescriptor asset) {
    return Model.load(descriptorOf(asset), asset.getStartOffset(), sizeOf(asset));
  }

  /** Adds a .ptd file of weights to the model. */
  public static void addData(Model model, AssetFileDescriptor asset) {
    model.addData(descriptorOf(asset), asset.getStartOffset(), sizeOf(asset));
  }

  private static int descriptorOf(AssetFileDescriptor asset) {
    return asset.getParcelFileDescriptor().getFd();
  }

  /** With no declared length, it goes on to the file's end. */
  private static long sizeOf(AssetFileDescriptor asset) {
    long declared = asset.getDeclaredLength();
    long rest = asset.getParcelFileDescriptor().getStatSize() - asset.getStartOffset();
    return declared == AssetFileDescriptor.UNKNOWN_LENGTH ? rest : declared;
  }
}
